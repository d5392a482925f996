// Package remote reaches a folder on an FTP, FTPS or SFTP server, for the
// sources and sinks that work on one. It also has what they share with those
// for a local folder. It knows no messages. It is not API.
package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"time"
)

// An FS is one connection to the folder that a URL names. Names are separated
// by slashes and start at that folder, which is "."; an absolute name is the
// server's. Methods are called one at a time. After an error that is not a
// *Refusal, close the FS and dial again.
type FS interface {
	// List returns all of a folder's entries, or an error.
	List(ctx context.Context, dir string) ([]Entry, error)
	// Stat describes a file. Its time is zero if the server cannot tell it.
	Stat(ctx context.Context, name string) (Entry, error)
	// Read copies a whole file to w, or returns an error.
	Read(ctx context.Context, name string, w io.Writer) error
	// Write creates or replaces a file, and syncs it if the server can.
	Write(ctx context.Context, name string, r io.Reader) error
	// Rename replaces a file at to, if the server allows that.
	Rename(ctx context.Context, from, to string) error
	Remove(ctx context.Context, name string) error
	MkdirAll(ctx context.Context, dir string) error
	// Abs returns the absolute form of a name.
	Abs(name string) string
	Close() error
}

// An Entry is a file or a folder. A link to a file counts as that file; a link
// to a folder, a device or a pipe is left out.
type Entry struct {
	Name string
	Dir  bool
	Size int64
	Time time.Time
	// Err says why nothing but the name is known.
	Err error
}

// LookUp stands in for Stat on a server that describes files only in listings.
func LookUp(ctx context.Context, list func(ctx context.Context, dir string) ([]Entry, error), name string) (Entry, error) {
	entries, err := list(ctx, path.Dir(name))
	if err != nil {
		return Entry{}, err
	}
	for _, entry := range entries {
		if entry.Name == path.Base(name) {
			return entry, nil
		}
	}
	return Entry{}, &Refusal{Err: fs.ErrNotExist}
}

// A Refusal is the server's "no" to one operation; the connection is still good.
type Refusal struct {
	// Temporary is true where the server says that a later try may work.
	Temporary bool
	// Err has the server's words. Over SFTP it can be fs.ErrNotExist or
	// fs.ErrPermission; FTP does not tell those apart.
	Err error
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Refused reports whether err is a *Refusal.
func Refused(err error) bool {
	var refusal *Refusal
	return errors.As(err, &refusal)
}
