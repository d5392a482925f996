// Package folder puts one file a message into a folder, local or remote: under
// a temporary name, synced, then renamed. It is not API.
package folder

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/template"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/internal/remote"
)

// Files are the keys that file, FTP and SFTP sinks share.
type Files struct {
	Name       string `yaml:"name" doc:"A template for the file's name, which may lead into subfolders; the default is the file_name property, or else the message's key."`
	IfExists   string `yaml:"if_exists" enum:"keep_both,replace,wait,reject" default:"keep_both" doc:"When the name is taken: add the message's key to the new name, replace the file, try later, or dead-letter the message."`
	TempPrefix string `yaml:"temp_prefix" default:".sluice-" doc:"How a file's name starts while it is being written; it then ends in .part."`
	Body       string `yaml:"body" doc:"A template for the file's content; the default is the message's body."`
	BodyFile   string `yaml:"body_file" setting:"path" doc:"A file that holds body."`
}

// An FS is the part of remote.FS that writing takes.
type FS interface {
	Stat(ctx context.Context, name string) (remote.Entry, error)
	Read(ctx context.Context, name string, w io.Writer) error
	Write(ctx context.Context, name string, r io.Reader) error
	Rename(ctx context.Context, from, to string) error
	Remove(ctx context.Context, name string) error
	MkdirAll(ctx context.Context, dir string) error
	Close() error
}

// A sink implements distribution.Sink for any FS.
type sink struct {
	place, ifExists, tempPrefix string
	name, body                  *template.Template
	dial                        func(context.Context) (FS, error)
}

// Check reports a setting that cannot work.
func (s *Files) Check() error {
	_, err := s.Sink("", nil)
	return err
}

// Sink returns a sink for the folder that dial reaches and that place names.
func (s *Files) Sink(place string, dial func(context.Context) (FS, error)) (_ distribution.Sink, err error) {
	if strings.Contains(place, "{{") || strings.Contains(place, "%7B%7B") {
		return nil, errors.New("url: names a fixed folder; put the template in name, which may lead into subfolders")
	}
	made := &sink{place: strings.TrimSuffix(place, "/"), ifExists: s.IfExists, tempPrefix: cmp.Or(s.TempPrefix, ".sluice-"), dial: dial}
	if strings.Contains(made.tempPrefix, "/") || CheckName(made.tempPrefix+strings.Repeat("0", 40)) != nil {
		return nil, errors.New("temp_prefix: must be the start of a plain file name")
	}
	if made.name, err = template.Load("name", s.Name, "", template.Options{}); err != nil {
		return nil, err
	}
	if made.name != nil && made.name.Constant() {
		if err := CheckName(s.Name); err != nil {
			return nil, fmt.Errorf("name: %w", err)
		}
	}
	if made.body, err = template.Load("body", s.Body, s.BodyFile, template.Options{Limit: template.MaxBody}); err != nil {
		return nil, err
	}
	return made, nil
}

// Connect implements distribution.Sink.
func (s *sink) Connect(ctx context.Context) (distribution.Writer, error) {
	fs, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	return &writer{sink: s, FS: fs}, nil
}

// Preview implements distribution.Previewer.
func (s *sink) Preview(w io.Writer, d *distribution.Delivery) error {
	name, content, err := s.render(d)
	if err != nil {
		return err
	}
	size := len(content)
	if !utf8.Valid(content) {
		content = []byte("(not text)")
	}
	_, err = fmt.Fprintf(w, "File: %s/%s (%d bytes)\n\n%s\n", s.place, name, size, bytes.TrimSuffix(content, []byte("\n")))
	return err
}

func (s *sink) render(d *distribution.Delivery) (name string, content []byte, err error) {
	input := d.Input()
	if name, err = s.name.Render(input); err != nil {
		return "", nil, err
	}
	if s.name == nil {
		given, _ := d.Message.Properties.Get("file_name")
		name = cmp.Or(given.String(), d.Key)
	}
	if err := CheckName(name); err != nil {
		return "", nil, fmt.Errorf("name: %w", err)
	}
	if s.body == nil {
		return name, d.Message.Body, nil
	}
	text, err := s.body.Render(input)
	return name, []byte(text), err
}

type writer struct {
	*sink
	FS
	made bool
}

func (w *writer) Write(ctx context.Context, d *distribution.Delivery) error {
	name, content, err := w.render(d)
	if err != nil {
		return distribution.Reject(distribution.Summarize(err, "no valid file name or content can be made from it"))
	}
	// Up to the rename no name comes from the message, so no failure is its
	// fault. An attempt that is cut leaves a file that the next one overwrites.
	if !w.made {
		if err := w.MkdirAll(ctx, "."); err != nil {
			err = fmt.Errorf("%s: %w", w.place, err)
			return distribution.Summarize(err, err.Error())
		}
		w.made = true
	}
	temporary := w.tempPrefix + d.Key + ".part"
	if err := w.FS.Write(ctx, temporary, bytes.NewReader(content)); err != nil {
		if remote.Refused(err) {
			_ = w.Remove(ctx, temporary) // gives a full disk its room back
		}
		return fmt.Errorf("%s: %w", w.place, err)
	}
	if err = w.publish(ctx, d, temporary, name, content); err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", w.place, err)
	refusal, refused := errors.AsType[*remote.Refusal](err)
	if !refused {
		return err
	}
	_ = w.Remove(ctx, temporary) // the refusal is the news
	if refusal.Temporary {
		return distribution.Defer(err, 0)
	}
	return distribution.Reject(err)
}

func (w *writer) publish(ctx context.Context, d *distribution.Delivery, temporary, name string, content []byte) error {
	if err := w.makeParents(ctx, name); err != nil {
		return err
	}
	release, err := claim(ctx, w.place+"/"+name)
	if err != nil {
		return err
	}
	defer release()

	existing, err := w.Stat(ctx, name)
	switch {
	case remote.Refused(err): // which is all that FTP says of a name that is free
		return w.Rename(ctx, temporary, name)
	case err != nil:
		return err
	case existing.Dir:
		return &remote.Refusal{Err: distribution.Summarize(fmt.Errorf("%q is a folder", name), "its name is a folder's")}
	case w.ifExists == "replace":
		return w.replace(ctx, temporary, name)
	}
	if d.Repeat && existing.Size == int64(len(content)) {
		// An earlier attempt may have got this far without the hub hearing of it.
		found, ours := sha256.New(), sha256.Sum256(content)
		if err := w.Read(ctx, name, found); err != nil && !remote.Refused(err) {
			return err
		} else if err == nil && bytes.Equal(found.Sum(nil), ours[:]) {
			return w.Remove(ctx, temporary)
		}
	}
	if w.ifExists == "wait" || w.ifExists == "reject" {
		return &remote.Refusal{Err: distribution.Summarize(fmt.Errorf("%q exists already", name), "a file of its name exists already"), Temporary: w.ifExists == "wait"}
	}
	return w.replace(ctx, temporary, distinct(name, d.Key))
}

func (w *writer) makeParents(ctx context.Context, name string) error {
	if path.Dir(name) == "." {
		return nil
	}
	failure := w.MkdirAll(ctx, path.Dir(name))
	// Servers report a file in the way as they do faults that may pass.
	for dir := path.Dir(name); failure != nil && dir != "."; dir = path.Dir(dir) {
		if entry, err := w.Stat(ctx, dir); err == nil && !entry.Dir {
			return &remote.Refusal{Err: distribution.Summarize(fmt.Errorf("%q is a file, not a folder", dir), "a file is in the way of its folder")}
		}
	}
	return failure
}

// replace renames over a file, in two steps on a server that refuses one.
func (w *writer) replace(ctx context.Context, temporary, name string) error {
	err := w.Rename(ctx, temporary, name)
	if remote.Refused(err) && w.Remove(ctx, name) == nil {
		return w.Rename(ctx, temporary, name)
	}
	return err
}

// claimed holds a channel for each name between its Stat and its Rename, so that
// two connections, of one flow or of two, do not both find it free.
var claimed sync.Map

func claim(ctx context.Context, name string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := claimed.LoadOrStore(name, mine)
		if !taken {
			return func() {
				claimed.Delete(name)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
