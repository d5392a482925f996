package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"path"
	"strings"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/remote"
)

var errChanged = errors.New("changed since it was listed")

// fetch returns an error only if the folder as a whole is out of reach.
func (s *Source) fetch(ctx context.Context, in acquisition.Intake, f file) error {
	if f.Err != nil {
		in.SetAside(f.key, f.Name, f.Err)
		return nil
	}
	if f.Size > s.Env.MaxSize || f.Size < 0 {
		in.SetAside(f.key, f.Name, fmt.Errorf("at %d bytes, it is %w", f.Size, acquisition.ErrTooLarge))
		return nil
	}
	body, err := s.read(ctx, f)
	// A file that breaks two good connections is at fault itself.
	for try := 1; err != nil && !remote.Refused(err); try++ {
		if err := s.reconnect(ctx); err != nil {
			return err
		}
		if try == 2 {
			break
		}
		if err = s.unchanged(ctx, f); err == nil {
			body, err = s.read(ctx, f)
		}
	}
	switch {
	case errors.Is(err, errChanged):
		in.Again(max(s.Settle, time.Second))
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		in.SetAside(f.key, f.Name, err)
	default:
		return in.Put(ctx, acquisition.Item{Key: f.key, Name: f.Name, Messages: []*message.Message{messageOf(f, body)}})
	}
	return nil
}

func messageOf(f file, body []byte) *message.Message {
	name := strings.ToValidUTF8(f.Name, "\uFFFD")
	// The extension says nothing about the charset.
	contentType, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(name)), ";")
	return &message.Message{
		ContentType: contentType,
		Body:        body,
		Properties: message.Properties{
			{Name: "file_name", Value: message.String(path.Base(name))},
			{Name: "file_size", Value: message.Int(int64(len(body)))},
			{Name: "file_path", Value: message.String(name)},
		},
	}
}

// bounded is a buffer that refuses to grow.
type bounded struct {
	data       []byte
	overflowed bool
}

func (b *bounded) Write(p []byte) (int, error) {
	if len(p) > cap(b.data)-len(b.data) {
		b.overflowed = true
		return 0, errChanged
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// read returns the file's content only if it is still the file that was listed.
func (s *Source) read(ctx context.Context, f file) ([]byte, error) {
	body := bounded{data: make([]byte, 0, f.Size)}
	err := s.fs.Read(ctx, f.Name, &body)
	if body.overflowed {
		// No refusal: a transfer given up half-way leaves the connection in doubt.
		return nil, fmt.Errorf("is longer than the %d bytes that it is listed with", f.Size)
	} else if err != nil {
		return nil, err
	}
	if err := s.unchanged(ctx, f); err != nil {
		return nil, err
	}
	if int64(len(body.data)) != f.Size {
		return nil, fmt.Errorf("is listed with %d bytes, but reading it gives %d", f.Size, len(body.data))
	}
	return body.data, nil
}

// unchanged returns a refusal that wraps errChanged if another file has f's name now.
func (s *Source) unchanged(ctx context.Context, f file) error {
	now, err := s.fs.Stat(ctx, f.Name)
	if remote.Refused(err) && !errors.Is(err, fs.ErrNotExist) || err == nil && now.Time.IsZero() {
		now, err = remote.LookUp(ctx, s.fs.List, f.Name)
	}
	if err == nil && (now.Size != f.Size || !now.Time.Equal(f.Time)) {
		return &remote.Refusal{Err: errChanged}
	}
	return err
}

func (s *Source) finish(ctx context.Context, in acquisition.Intake, files []file, batch []int) error {
	var gone []string
	for _, i := range batch {
		f := files[i]
		switch err := s.clear(ctx, f); {
		case err == nil:
			gone = append(gone, f.key)
		case errors.Is(err, errChanged), errors.Is(err, fs.ErrNotExist):
			// The whole folder may be away for a moment; a listing will tell.
		case remote.Refused(err):
			in.SetAside(f.key, f.Name, fmt.Errorf("is stored, but after: %s failed: %w", s.After, err))
		default:
			return err
		}
	}
	if s.Flush != nil {
		if err := s.Flush(); err != nil {
			return err
		}
	}
	// Were the keys kept until the next listing, a file sent again before it
	// with the same size and time would be cleared away without being taken.
	for _, key := range gone {
		delete(s.firstSeen, key)
	}
	return in.Forget(ctx, gone...)
}

// clear deletes or moves a stored file, but never one that has replaced it.
func (s *Source) clear(ctx context.Context, f file) error {
	if err := s.unchanged(ctx, f); err != nil {
		return err
	}
	// The marker goes first: left behind by a crash, it would vouch for the next file.
	if s.Marker != "" {
		if err := s.fs.Remove(ctx, f.Name+s.Marker); err != nil && !remote.Refused(err) {
			return err
		}
	}
	if s.After == "delete" {
		return s.fs.Remove(ctx, f.Name)
	}
	to := path.Join(s.MoveTo, f.Name)
	if err := s.fs.MkdirAll(ctx, path.Dir(to)); err != nil {
		return err
	}
	to, err := s.freeName(ctx, to)
	if err != nil {
		return err
	}
	return s.fs.Rename(ctx, f.Name, to)
}

// freeName keeps a move from replacing an earlier file of the same name.
func (s *Source) freeName(ctx context.Context, name string) (string, error) {
	extension := path.Ext(name)
	stem := strings.TrimSuffix(name, extension) + time.Now().UTC().Format(".20060102T150405")
	for n := 1; ; n++ {
		if _, err := s.fs.Stat(ctx, name); remote.Refused(err) {
			return name, nil
		} else if err != nil {
			return "", err
		}
		name = fmt.Sprintf("%s-%d%s", stem, n, extension)
	}
}
