package remote

import (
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

type sftpFS struct {
	conn   *endpoint.Conn
	meter  *replies.Meter
	client *sftp.Client
	root   string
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
	f := &sftpFS{conn: conn, meter: &replies.Meter{Conn: conn}, root: t.URL.Path}
	if err := f.start(address, config); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("logging in to %s as %s: %w", t.URL.Host, t.User, err)
	}
	return f, nil
}

func (f *sftpFS) start(address string, config *ssh.ClientConfig) error {
	conn, channels, requests, err := ssh.NewClientConn(f.meter, address, config)
	if err != nil {
		return err
	}
	if f.client, err = sftp.NewClient(ssh.NewClient(conn, channels, requests), sftp.UseConcurrentWrites(true)); err != nil {
		return err
	}
	if rest, ok := strings.CutPrefix(f.root+"/", "/~/"); ok || f.root == "" {
		home, err := f.client.Getwd()
		f.root = path.Join(home, rest)
		return err
	}
	return nil
}

func (f *sftpFS) do(ctx context.Context, verb, name string, op func(abs string) error) error {
	defer f.conn.Use(ctx)()
	err := op(f.Abs(name))
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s %q: %w", verb, name, err)
	var status *sftp.StatusError
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return &Refusal{Err: err}
	case errors.As(err, &status):
		// Version 3 of the protocol reports a full disk as a plain failure.
		return &Refusal{Err: err, Temporary: status.FxCode() == sftp.ErrSSHFxFailure}
	}
	return err
}

func (f *sftpFS) Abs(name string) string { return join(f.root, name) }

func (f *sftpFS) List(ctx context.Context, dir string) (entries []Entry, err error) {
	err = f.do(ctx, "listing", dir, func(abs string) error {
		var infos []fs.FileInfo
		err := f.meter.Within(maxListing, func() (err error) {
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
	return entry, err
}

func (f *sftpFS) Read(ctx context.Context, name string, w io.Writer) error {
	return f.do(ctx, "reading", name, func(abs string) error {
		file, err := f.client.Open(abs)
		if err != nil {
			return err
		}
		_, err = file.WriteTo(w)
		return errors.Join(err, file.Close())
	})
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
		}
		return errors.Join(err, file.Close())
	})
}

func (f *sftpFS) Rename(ctx context.Context, from, to string) error {
	return f.do(ctx, "renaming", from, func(abs string) error {
		if _, ok := f.client.HasExtension("posix-rename@openssh.com"); ok {
			return f.client.PosixRename(abs, f.Abs(to))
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
