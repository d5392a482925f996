package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/internal/folder"
)

// partialTTL is how long a partial copy may go unwritten before it is removed.
const partialTTL = 24 * time.Hour

var (
	copyID      = regexp.MustCompile(`^[0-9a-f]{32}$`)
	partialName = regexp.MustCompile(`^\.sluice-[0-9a-f]{32}\.part$`)
)

// Copies are the files of one flow, each stored as ID/NAME.
type Copies struct {
	// Destination is where the messages that point to them go.
	Destination message.Destination

	dir string
}

// Copies returns the flow's copies. A relative folder starts at base.
func (c *Config) Copies(base string) (*Copies, error) {
	targets, err := c.Targets()
	if err != nil {
		return nil, err
	}
	if targets[0].URL.Host != "" {
		return nil, errors.New("url: names a local folder; write download:relative/path or download:///absolute/path")
	}
	dir, err := targets[0].LocalPath(base)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	return &Copies{Destination: c.Destination, dir: dir}, nil
}

// Open opens a copy. The error is fs.ErrNotExist if there is none.
func (c *Copies) Open(id string) (*os.File, error) {
	if !copyID.MatchString(id) {
		return nil, fs.ErrNotExist
	}
	entries, err := os.ReadDir(filepath.Join(c.dir, id))
	if err != nil {
		return nil, err
	}
	if len(entries) != 1 || !entries[0].Type().IsRegular() {
		return nil, fs.ErrNotExist
	}
	return os.OpenInRoot(c.dir, filepath.Join(id, entries[0].Name()))
}

// Remove removes a copy. The error is fs.ErrNotExist if there is none.
func (c *Copies) Remove(id string) error {
	if !copyID.MatchString(id) {
		return fs.ErrNotExist
	}
	if _, err := os.Lstat(filepath.Join(c.dir, id)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(c.dir, id))
}

// store returns once the copy is on disk. After an error no part of it is left.
func (c *Copies) store(ctx context.Context, id, name string, content func(io.Writer) error) error {
	local, partial := folder.Local(c.dir), ".sluice-"+id+".part"
	if err := local.MkdirAll(ctx, "."); err != nil {
		return err
	}
	err := local.Fill(partial, content)
	if err == nil {
		err = local.MkdirAll(ctx, id)
	}
	if err == nil {
		err = local.Rename(ctx, partial, id+"/"+name)
	}
	if err != nil {
		_ = local.Remove(ctx, partial) // or else sweep does
	}
	return err
}

// sweep removes abandoned partial copies, and copies older than keep if that is set.
func (c *Copies) sweep(keep time.Duration) error {
	entries, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		ttl := keep
		if partialName.MatchString(entry.Name()) {
			ttl = partialTTL
		} else if keep == 0 || !entry.IsDir() || !copyID.MatchString(entry.Name()) {
			continue
		}
		if info, gone := entry.Info(); gone == nil && time.Since(info.ModTime()) > ttl {
			err = errors.Join(err, os.RemoveAll(filepath.Join(c.dir, entry.Name())))
		}
	}
	return err
}
