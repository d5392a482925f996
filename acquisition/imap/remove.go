package imap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/emersion/go-imap/v2"
)

// finish deletes or moves mails that are on disk.
func (s *source) finish(ctx context.Context, r *mailPoll, uids []imap.UID) error {
	defer s.conn.socket.Use(ctx)()
	err := s.conn.closeOnError(s.deleteOrMove(uids))
	if !refused(err) {
		return err
	}
	if len(uids) == 1 {
		r.SetAside(uids[0], fmt.Errorf("is stored, but could not be removed from the folder: %w", err))
		return nil
	}
	// One mail can make a server refuse the batch.
	for uid := range slices.Chunk(uids, 1) {
		if err := s.finish(ctx, r, uid); err != nil {
			return err
		}
	}
	return nil
}

func (s *source) deleteOrMove(uids []imap.UID) error {
	c, set := s.conn, imap.UIDSetNum(uids...)
	caps := c.Caps()
	if s.moveTo != "" && caps.Has(imap.CapMove) {
		return s.withMoveTarget(func(folder string) error {
			_, err := c.Move(set, folder).Wait()
			return err
		})
	}
	// Without MOVE, the client's Move would delete even if the copy failed.
	if fresh := slices.DeleteFunc(slices.Clone(uids), s.copied.Contains); s.moveTo != "" && len(fresh) > 0 {
		err := s.withMoveTarget(func(folder string) error {
			_, err := c.Copy(imap.UIDSetNum(fresh...), folder).Wait()
			return err
		})
		if err != nil {
			return err
		}
		s.copied.AddNum(fresh...)
	}
	if err := c.flag(imap.StoreFlagsAdd, uids); err != nil {
		return err
	}
	if caps.Has(imap.CapUIDPlus) {
		return c.UIDExpunge(set).Close()
	}
	return c.expungeOnly(set)
}

// flag sets or clears \Deleted, in commands that are short enough for any server.
func (c *connection) flag(op imap.StoreFlagsOp, uids []imap.UID) error {
	for some := range slices.Chunk(uids, 500) {
		if err := c.Store(imap.UIDSetNum(some...), &imap.StoreFlags{Op: op, Silent: true, Flags: []imap.Flag{imap.FlagDeleted}}, nil).Close(); err != nil {
			return err
		}
	}
	return nil
}

// expungeOnly does without UID EXPUNGE, as RFC 4315 section 2.1 describes: other mail that
// is flagged as deleted loses the flag for the time of the EXPUNGE.
func (c *connection) expungeOnly(ours imap.UIDSet) (err error) {
	others, err := c.flaggedByOthers(ours)
	if err != nil {
		return err
	}
	if len(others) > 0 {
		defer func() { err = cmp.Or(c.flag(imap.StoreFlagsAdd, others), err) }()
		if err := c.flag(imap.StoreFlagsDel, others); err != nil {
			return err
		}
		if still, err := c.flaggedByOthers(ours); err != nil {
			return err
		} else if len(still) > 0 {
			return &imap.Error{Type: imap.StatusResponseTypeNo, Text: "the server has no UIDPLUS, and would also expunge mail that others have flagged"}
		}
	}
	return c.Expunge().Close()
}

func (c *connection) flaggedByOthers(ours imap.UIDSet) ([]imap.UID, error) {
	flagged, err := c.search(&imap.SearchCriteria{Flag: []imap.Flag{imap.FlagDeleted}})
	return slices.DeleteFunc(flagged, ours.Contains), err
}

// withMoveTarget runs a command on move_to. After any refusal it creates that folder and tries again, since not
// every server says TRYCREATE.
func (s *source) withMoveTarget(command func(folder string) error) error {
	return s.conn.withFolder(s.moveTo, func(folder string) error {
		if folder == s.conn.selected {
			return errors.New("move_to is the folder that is being read, by another name")
		}
		err := command(folder)
		if !refused(err) {
			return err
		}
		if createErr := s.conn.Create(folder, nil).Wait(); createErr == nil {
			_ = s.conn.Subscribe(folder).Wait() // so that mail programs show it
			err = command(folder)
		}
		return err
	})
}
