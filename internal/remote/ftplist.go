package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"time"

	"github.com/jlaffaye/ftp"

	"github.com/sluicemq/sluice/internal/replies"
)

// exactTime is what MDTM said of a file. LIST gives times to the minute, and to
// the day once a file is six months old, so they cannot go in a key.
type exactTime struct {
	listed ftp.Entry
	since  time.Time // when LIST first showed the file so
	exact  time.Time
	final  bool // asked after the listed minute was over
}

func (f *ftpFS) List(ctx context.Context, dir string) (entries []Entry, err error) {
	err = f.do(ctx, "listing", dir, func(abs string) error {
		// Servers take LIST's argument for a glob, and list a missing folder as empty.
		if err := f.conn.ChangeDir(abs); err != nil {
			return err
		}
		open := f.data
		f.data = func(address string) (net.Conn, error) {
			conn, err := open(address)
			if err != nil {
				return nil, err
			}
			return replies.Bound(conn, maxListing), nil
		}
		entries, err = f.list(abs)
		return err
	})
	return entries, err
}

func (f *ftpFS) list(dir string) ([]Entry, error) {
	// The library drops the LIST lines that it cannot parse; NLST shows which.
	// Some servers refuse NLST in an empty folder.
	names, err := f.conn.NameList("")
	if err != nil && replyCode(err) < 450 {
		return nil, err
	}
	listed, err := f.conn.List("")
	if err != nil {
		return nil, err
	}
	var entries []Entry
	seen := map[string]bool{".": true, "..": true}
	times := map[string]exactTime{}
	for _, e := range listed {
		if seen[e.Name] || path.Base(e.Name) != e.Name {
			continue
		}
		seen[e.Name] = true
		entry := Entry{Name: e.Name, Dir: e.Type == ftp.EntryTypeFolder, Size: int64(e.Size), Time: e.Time}
		switch {
		case e.Type == ftp.EntryTypeLink:
			if entry, err = f.stat(path.Join(dir, e.Name)); indescribable(err) || entry.Dir {
				continue
			}
		case !entry.Dir && !f.conn.IsTimePreciseInList() && f.conn.IsGetTimeSupported():
			times[e.Name], err = f.exactTime(dir, e)
			entry.Time = times[e.Name].exact
		}
		if indescribable(err) {
			entry.Err, err = err, nil
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	f.times[dir] = times

	for _, name := range names {
		if name = path.Base(name); seen[name] {
			continue
		}
		seen[name] = true
		entry, err := f.stat(path.Join(dir, name))
		switch {
		case indescribable(err) && f.conn.ChangeDir(path.Join(dir, name)) == nil:
			entry = Entry{Name: name, Dir: true}
		case indescribable(err):
			entry = Entry{Name: name, Err: fmt.Errorf("the server names it but does not describe it: %w", err)}
		case err != nil:
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// indescribable reports an error that is one entry's own, and must not fail the
// listing: the server's refusal, or a name that no command can carry.
func indescribable(err error) bool {
	return replyCode(err) >= 500 || errors.Is(err, ftp.ErrInvalidCommand)
}

func (f *ftpFS) exactTime(dir string, e *ftp.Entry) (known exactTime, err error) {
	known = f.times[dir][e.Name]
	if known.listed != *e {
		known = exactTime{listed: *e, since: time.Now()}
	}
	if !known.final {
		final := time.Since(known.since) > time.Minute
		known.exact, err = f.conn.GetTime(path.Join(dir, e.Name))
		known.final = final && err == nil
	}
	return known, err
}

func (f *ftpFS) Stat(ctx context.Context, name string) (entry Entry, err error) {
	err = f.do(ctx, "looking at", name, func(abs string) error {
		entry, err = f.stat(abs)
		return err
	})
	// A server that lacks the command has not said that there is no such file.
	if code := replyCode(err); code == ftp.StatusBadCommand || code == ftp.StatusNotImplemented {
		return LookUp(ctx, f.List, name)
	}
	return entry, err
}

func (f *ftpFS) stat(abs string) (entry Entry, err error) {
	entry.Name = path.Base(abs)
	if f.conn.IsTimePreciseInList() {
		e, err := f.conn.GetEntry(abs)
		if err != nil {
			return entry, err
		}
		entry.Dir, entry.Size, entry.Time = e.Type == ftp.EntryTypeFolder, int64(e.Size), e.Time
		return entry, nil
	}
	if entry.Size, err = f.conn.FileSize(abs); err == nil && f.conn.IsGetTimeSupported() {
		entry.Time, err = f.conn.GetTime(abs)
	}
	return entry, err
}
