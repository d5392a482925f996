package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/replies"
)

const (
	// sftpPacket is what the library asks for in one request.
	sftpPacket = 32 << 10
	// sftpWindow is how much of a download is fetched before it is passed on.
	sftpWindow = 8 << 20
)

type sftpFS struct {
	conn    *endpoint.Conn
	limited *replies.LimitedConn
	client  *sftp.Client
	root    string
}

// DialSFTP connects, verifies the host's key and logs in. The URL's path is
// absolute, unless it is empty or begins with /~/ for the login folder. The
// folder need not exist.
func DialSFTP(ctx context.Context, t *endpoint.Target, s SFTPSettings) (FS, error) {
	address := t.Address("22")
	config, err := s.clientConfig(t, address)
	if err != nil {
		return nil, err
	}
	conn, err := t.Dial(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", t.URL.Host, err)
	}
	defer conn.Use(ctx)()
	f := &sftpFS{conn: conn, limited: &replies.LimitedConn{Conn: conn}, root: t.URL.Path}
	if err := f.start(address, config); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("logging in to %s as %s: %w", t.URL.Host, t.User, err)
	}
	return f, nil
}

func (f *sftpFS) start(address string, config *ssh.ClientConfig) error {
	conn, channels, requests, err := ssh.NewClientConn(f.limited, address, config)
	if err != nil {
		return err
	}
	f.client, err = sftp.NewClient(ssh.NewClient(conn, channels, requests), sftp.UseConcurrentWrites(true))
	if err != nil {
		return err
	}
	if rest, ok := strings.CutPrefix(f.root+"/", "/~/"); ok || f.root == "" {
		// On a server that does not tell, relative names start there all the same.
		home, err := f.client.Getwd()
		if err != nil && !Refused(sftpRefusal(err)) {
			return err
		}
		f.root = path.Join(cmp.Or(home, "."), rest)
	}
	return nil
}

func (f *sftpFS) do(ctx context.Context, verb, name string, op func(abs string) error) error {
	defer f.conn.Use(ctx)()
	err := op(f.Abs(name))
	if err == nil {
		return nil
	}
	return sftpRefusal(fmt.Errorf("%s %q: %w", verb, name, err))
}

// sftpRefusal makes a *Refusal of an error that holds the server's status.
func sftpRefusal(err error) error {
	status, answered := errors.AsType[*sftp.StatusError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return &Refusal{Err: err}
	case !answered:
		return err
	}
	// Servers also send the codes of later versions of the protocol.
	const noSuchPath, alreadyExists, writeProtected, noMedia, noSpace, quotaExceeded, lockConflict, invalidName = 10, 11, 12, 13, 14, 15, 17, 20
	switch status.FxCode() {
	case sftp.ErrSSHFxNoConnection, sftp.ErrSSHFxConnectionLost:
		return err
	case sftp.ErrSSHFxFailure: // all that version 3 has for a full disk, and for much else
		return &Refusal{Err: err, Temporary: true, Unexplained: true}
	case writeProtected, noMedia, noSpace, quotaExceeded, lockConflict:
		return &Refusal{Err: err, Temporary: true}
	case sftp.ErrSSHFxOpUnsupported:
		return &Refusal{Err: err, Cause: errors.ErrUnsupported}
	case sftp.ErrSSHFxBadMessage, invalidName: // OpenSSH sends the first for a name that the system refuses
		return &Refusal{Err: err, Cause: fs.ErrInvalid}
	case noSuchPath:
		return &Refusal{Err: err, Cause: fs.ErrNotExist}
	case alreadyExists:
		return &Refusal{Err: err, Cause: fs.ErrExist}
	}
	return &Refusal{Err: err}
}

// forbidden reports whether the server refuses an extension that it has announced.
func forbidden(err error) bool {
	return errors.Is(sftpRefusal(err), errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission)
}

func (f *sftpFS) Abs(name string) string { return join(f.root, name) }

func (f *sftpFS) List(ctx context.Context, dir string) (entries []Entry, err error) {
	err = f.do(ctx, "listing", dir, func(abs string) error {
		var infos []fs.FileInfo
		err := f.limited.WithLimit(maxListing, func() (err error) {
			infos, err = f.client.ReadDir(abs)
			return err
		})
		if err != nil {
			return err
		}
		for _, info := range infos {
			if info.Mode()&fs.ModeSymlink == 0 {
				if info.IsDir() || info.Mode().IsRegular() {
					entries = append(entries, EntryOf(info))
				}
			} else if file, err := f.client.Stat(path.Join(abs, info.Name())); err != nil {
				entries = append(entries, Entry{Name: info.Name(), Err: err})
			} else if file.Mode().IsRegular() {
				entries = append(entries, EntryOf(file))
			}
		}
		return nil
	})
	return entries, err
}

func (f *sftpFS) Stat(ctx context.Context, name string) (entry Entry, err error) {
	err = f.do(ctx, "looking at", name, func(abs string) error {
		info, err := f.client.Stat(abs)
		if err == nil {
			entry = EntryOf(info)
		}
		return err
	})
	if Refused(err) && !errors.Is(err, fs.ErrNotExist) {
		return statByListing(ctx, f.List, name, err)
	}
	return entry, err
}

func (f *sftpFS) Read(ctx context.Context, name string, w io.Writer) error {
	return f.do(ctx, "reading", name, func(abs string) error {
		// The library's WriteTo asks for the size once the file is open. By then a
		// server that hands out each file only once no longer knows it.
		var size int64
		if info, err := f.client.Stat(abs); err == nil {
			size = info.Size()
		}
		file, err := f.client.Open(abs)
		if err != nil {
			return err
		}
		return errors.Join(copyFile(w, file, size), file.Close())
	})
}

// copyFile fetches the size that is expected with many requests at once. It goes
// on one request at a time after that, or as soon as the server refuses one or
// answers with less than was asked for, which the library takes for the end.
func copyFile(w io.Writer, file *sftp.File, size int64) error {
	buffer := make([]byte, min(max(size, sftpPacket), sftpWindow))
	for offset := int64(0); ; {
		want, pipelined := int64(sftpPacket), size-offset > sftpPacket
		if pipelined {
			want = min(size-offset, sftpWindow)
		}
		n, err := file.ReadAt(buffer[:want], offset)
		offset += int64(n)
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		switch {
		case err == nil:
		case pipelined && (err == io.EOF || Refused(sftpRefusal(err))):
			size = 0
		case err == io.EOF:
			return nil
		default:
			return err
		}
	}
}

func (f *sftpFS) Write(ctx context.Context, name string, r io.Reader) error {
	return f.do(ctx, "writing", name, func(abs string) error {
		// Not Create, which also asks to read: drop boxes refuse that.
		file, err := f.client.OpenFile(abs, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
		if err != nil {
			return err
		}
		_, err = file.ReadFrom(r)
		if _, ok := f.client.HasExtension("fsync@openssh.com"); ok && err == nil {
			err = file.Sync()
			if forbidden(err) {
				err = nil
			}
		}
		return errors.Join(err, file.Close())
	})
}

func (f *sftpFS) Rename(ctx context.Context, from, to string) error {
	return f.do(ctx, "renaming", from, func(abs string) error {
		if _, ok := f.client.HasExtension("posix-rename@openssh.com"); ok {
			if err := f.client.PosixRename(abs, f.Abs(to)); !forbidden(err) {
				return err
			}
		}
		return f.client.Rename(abs, f.Abs(to))
	})
}

func (f *sftpFS) Remove(ctx context.Context, name string) error {
	return f.do(ctx, "deleting", name, f.client.Remove)
}

func (f *sftpFS) MkdirAll(ctx context.Context, dir string) error {
	return f.do(ctx, "creating", dir, f.client.MkdirAll)
}

// Close cuts the connection first, so that a silent server cannot hold it up.
func (f *sftpFS) Close() error {
	err := f.conn.Close()
	_ = f.client.Close()
	return err
}
