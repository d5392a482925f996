package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/sluicemq/sluice/internal/remote"
)

// rename gives the temporary file its final name. Servers refuse that in the same
// words for different reasons, so after a refusal it finds out which by trying.
func (u *upload) rename(ctx context.Context) error {
	stem := strings.TrimSuffix(u.staged, ".part")
	second, backup := stem+".2.part", stem+".old.part"
	if u.Repeat && !u.replacing && u.ifExists == "replace" {
		// An earlier attempt may have been cut with the old file moved aside.
		if aside, err := u.statIfExists(ctx, backup); err != nil {
			return err
		} else if aside != nil {
			_ = u.fs.Remove(ctx, second)
			return u.finishSwap(ctx, backup)
		}
	}
	err := u.renameStaged(ctx, u.target)
	if !refusedOutright(err) {
		return deferIfRefused(err)
	}
	if u.Repeat {
		_ = u.fs.Remove(ctx, second)
	}
	if err := u.renameStaged(ctx, second); refusedOutright(err) {
		return u.doWithoutRename(ctx)
	} else if err != nil {
		return deferIfRefused(err)
	}

	// The server renames, so it minds the target's name or the file that has it.
	u.staged = second
	err = u.renameStaged(ctx, u.target)
	switch {
	case !refusedOutright(err):
		return deferIfRefused(err)
	case !u.replacing:
		return messageError{err, remote.RefusedForGood(err)}
	}
	if u.Repeat {
		_ = u.fs.Remove(ctx, backup)
	}
	if err := u.fs.Rename(ctx, u.target, backup); err != nil {
		return deferIfRefused(err)
	}
	return u.finishSwap(ctx, backup)
}

func (u *upload) renameStaged(ctx context.Context, to string) error {
	err := u.fs.Rename(ctx, u.staged, to)
	if err == nil {
		u.staged = ""
	}
	return err
}

// refusedOutright reports whether err is a refusal that the server does not call temporary, or that is about a
// name being taken or missing.
func refusedOutright(err error) bool {
	refusal, refused := errors.AsType[*remote.Refusal](err)
	return refused && (!remote.TryLater(err) || refusal.Cause == fs.ErrExist || refusal.Cause == fs.ErrNotExist)
}

// deferIfRefused turns a refusal into an error that defers the message.
func deferIfRefused(err error) error {
	if remote.Refused(err) {
		return messageError{err, false}
	}
	return err
}

// finishSwap replaces a file on a server that renames over none. The old file
// waits under the name backup, and is removed only once the new one is in its place.
func (u *upload) finishSwap(ctx context.Context, backup string) error {
	err := u.renameStaged(ctx, u.target)
	if remote.Refused(err) {
		if restoreErr := u.fs.Rename(ctx, backup, u.target); restoreErr == nil {
			return deferIfRefused(err)
		}
		err = u.put(ctx, u.target, u.content, true)
		if err == nil {
			u.discardStaged(ctx)
		}
	}
	if err != nil {
		return deferIfRefused(fmt.Errorf("%w; the file that had that name is now %q", err, path.Base(backup)))
	}
	u.staged = backup
	u.discardStaged(ctx)
	return nil
}

// doWithoutRename writes the file under its final name, for a server that renames nothing, or takes each file away as it arrives.
func (u *upload) doWithoutRename(ctx context.Context) error {
	u.discardStaged(ctx)
	err := u.writeInPlace(ctx)
	// A server that has refused this too may have been refusing the account.
	if outcome, _ := errors.AsType[messageError](err); err != nil && !outcome.reject {
		return err
	}
	if known := u.noRename.Swap(true); !known {
		u.log.Info("the server renames no files, so they are written under their final names", "folder", u.location)
	}
	return err
}

// begunInPlace is the progress of a message that found its name free and began to write under it.
const begunInPlace = "in place"

func (u *upload) writeInPlace(ctx context.Context) error {
	// A later attempt must be able to tell a part of this message from another's file.
	marks := u.target == u.name && !u.replacing && u.ifExists != "replace"
	if marks {
		if err := u.Remember([]byte(begunInPlace)); err != nil {
			return err
		}
	}
	err := u.put(ctx, u.target, u.content, !u.replacing)
	if !errors.As(err, new(notCreated)) || u.replacing {
		return err
	}
	if marks {
		if err := u.Remember([]byte{}); err != nil {
			return err
		}
	}
	// It is the name's fault only if the folder takes another.
	var failure error
	u.staged, failure = u.stage(ctx, ".2.part", nil)
	if failure != nil {
		return err
	}
	return messageError{err, true}
}
