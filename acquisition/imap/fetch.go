package imap

import (
	"context"
	"io"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
)

// A fetched mail has what was asked for, as far as the server sent it.
type fetched struct {
	uid  imap.UID
	size int64
	data []byte // nil if none came, or if it is over the limit
}

// fetch takes two round trips for a batch: one to learn which mails are worth
// the transfer, and one for those.
func (s *source) fetch(ctx context.Context, r *mailPoll, uids []imap.UID) error {
	defer s.conn.socket.Use(ctx)()
	preview := &imap.FetchOptions{RFC822Size: true}
	if s.ChecksHeaders() {
		preview.BodySection = []*imap.FetchItemBodySection{{Specifier: imap.PartSpecifierHeader, Peek: true}}
	}
	var wanted []imap.UID
	err := s.fetchEach(uids, preview, func(m fetched) (err error) {
		wants := true
		if m.data != nil {
			wants, err = r.Wants(ctx, m.uid, m.data)
		}
		if !wants {
			return err
		}
		if fits := r.CheckSize(m.uid, m.size); fits {
			wanted = append(wanted, m.uid)
		}
		return err
	})
	if err != nil || len(wanted) == 0 {
		return err
	}
	return s.fetchEach(wanted, &imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{{Peek: true}}}, func(m fetched) error {
		// The size is checked again, since Exchange only estimates RFC822.SIZE.
		// An empty body is what some servers send for a mail that has just gone.
		if fits := r.CheckSize(m.uid, m.size); !fits || len(m.data) == 0 {
			return nil
		}
		return r.Put(ctx, m.uid, m.data)
	})
}

// fetchEach runs one FETCH, and calls got as the mails arrive.
func (s *source) fetchEach(uids []imap.UID, options *imap.FetchOptions, got func(fetched) error) error {
	command := s.conn.Fetch(imap.UIDSetNum(uids...), options)
	for data := command.Next(); data != nil; data = command.Next() {
		m, err := s.read(data)
		if err != nil {
			// The client's goroutine must be gone before the failed literal is read
			// again, as Close does.
			err = s.conn.closeOnError(err)
		} else {
			err = got(m)
			if err != nil {
				_ = s.conn.socket.Close()
			}
		}
		if err != nil {
			_ = command.Close()
			s.conn.abort()
			return err
		}
	}
	return s.conn.closeOnError(command.Close())
}

func (s *source) read(data *imapclient.FetchMessageData) (m fetched, err error) {
	for item := data.Next(); item != nil; item = data.Next() {
		switch item := item.(type) {
		case imapclient.FetchItemDataUID:
			m.uid = item.UID
		case imapclient.FetchItemDataRFC822Size:
			m.size = max(m.size, item.Size)
		case imapclient.FetchItemDataBodySection:
			if item.Literal == nil {
				continue
			}
			m.size = max(m.size, item.Literal.Size())
			m.data, err = readLiteral(item.Literal, s.MaxSize)
			if err != nil {
				return m, err
			}
		}
	}
	return m, nil
}

// readLiteral fails on a literal that is cut short, which the client takes for a
// whole one. It passes over one that is above limit.
func readLiteral(literal imap.LiteralReader, limit int64) (data []byte, err error) {
	if size := literal.Size(); size > limit {
		_, err = io.CopyN(io.Discard, literal, size)
	} else {
		data = make([]byte, size)
		_, err = io.ReadFull(literal, data)
	}
	return data, err
}
