package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/acquisition/internal/folder"
	"github.com/sluicemq/sluice/internal/remote"
)

// What a program writes to a file that has been deleted is lost. So a file is first
// given a hidden name, under which nobody opens it anew. If it is known to have no
// writer it is then removed. Otherwise it waits for binTime in a bin, a hidden folder
// beside it, and goes back if it changes meanwhile.
const (
	binName       = ".sluice-deleted"
	leavingPrefix = binName + "_"
	binTime       = time.Hour
)

// A binned is a file on its way out. Its name holds all of this, so it outlives the process.
type binned struct {
	since      int64 // in Unix seconds
	size, time int64 // as it was taken
	base       string
}

const binnedForm = "%d_%d_%d_"

func (b binned) name() string {
	const maxName = 255 - len(leavingPrefix)
	start := fmt.Sprintf(binnedForm, b.since, b.size, b.time)
	if over := len(start) + len(b.base) - maxName; over > 0 {
		// A pattern looks at the two ends. The sum keeps two such names apart.
		sum := fmt.Sprintf("~%08x~", crc32.ChecksumIEEE([]byte(b.base)))
		keep := (len(b.base) - over - len(sum)) / 2
		return start + strings.ToValidUTF8(b.base[:keep]+sum+b.base[len(b.base)-keep:], "")
	}
	return start + b.base
}

func parseBinned(name string) (b binned, ok bool) {
	if _, err := fmt.Sscanf(strings.ReplaceAll(name, "_", " "), "%d %d %d", &b.since, &b.size, &b.time); err != nil {
		return b, false
	}
	b.base, ok = strings.CutPrefix(name, fmt.Sprintf(binnedForm, b.since, b.size, b.time))
	return b, ok && b.base != ""
}

func (b binned) matches(info fs.FileInfo) bool {
	return info.Size() == b.size && info.ModTime().UnixNano() == b.time
}

// Delete implements folder.Local.
func (d *disk) Delete(_ context.Context, listed remote.Entry) error {
	file, state, err := d.openFile(listed.Name)
	if err != nil {
		return refusal(err)
	}
	defer d.closer.add(file)
	b := binned{since: time.Now().Unix(), size: listed.Size, time: listed.Time.UnixNano(), base: path.Base(listed.Name)}
	// Renaming a file away and back would wake the flow for nothing.
	if info, err := file.Stat(); err == nil && !b.matches(info) {
		return refusal(folder.ErrChanged)
	}
	if runtime.GOOS == "windows" {
		_ = file.Close() // or it could not be renamed
	}
	dir := path.Dir(listed.Name)
	d.touched[d.Abs(dir)] = true
	hidden := path.Join(dir, leavingPrefix+b.name())
	if err := d.within.Rename(listed.Name, hidden); errors.Is(err, syscall.ENOSPC) && state == closed {
		return refusal(d.within.Remove(listed.Name)) // the disk is too full for a rename
	} else if err != nil {
		return refusal(err)
	}
	state = cmp.Or(d.lease(file), state)
	info, err := d.within.Lstat(hidden)
	switch {
	case err != nil:
		return refusal(err)
	case info.Mode()&fs.ModeSymlink != 0: // removing a link loses no bytes
	case state == writing, !b.matches(info):
		return refusal(cmp.Or(d.restore(dir, hidden, b), folder.ErrChanged))
	case state == unknown:
		_ = d.moveToBin(dir, hidden, b) // Tidy sees to it in either place
		return nil
	}
	return refusal(d.within.Remove(hidden))
}

func (d *disk) moveToBin(dir, name string, b binned) error {
	if err := d.within.Mkdir(path.Join(dir, binName), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.within.Rename(name, path.Join(dir, binName, b.name()))
}

// restore puts a file back in its folder, beside any that has taken its name.
func (d *disk) restore(dir, hidden string, b binned) error {
	name, err := folder.FreeName(path.Join(dir, b.base), func(name string) error {
		_, err := d.within.Lstat(name)
		return err
	})
	if err != nil {
		return err
	}
	return d.within.Rename(hidden, name)
}

// Tidy implements folder.Local.
func (d *disk) Tidy() (restored bool, err error) {
	began := time.Now()
	if began.Before(d.tidyAt) {
		return false, nil
	}
	for dir := range d.untidy {
		back, failure := d.tidy(dir, dir, leavingPrefix)
		backFromBin, binFailure := d.tidy(dir, path.Join(dir, binName), "")
		restored, err = restored || back || backFromBin, cmp.Or(err, failure, binFailure)
		_ = d.within.Remove(path.Join(dir, binName)) // if it is empty
	}
	clear(d.untidy)
	// Large bins get a tenth of the flow's time at most.
	if took := time.Since(began); took > 100*time.Millisecond && err == nil {
		d.tidyAt = began.Add(10 * took)
	}
	return restored, err
}

// finished reports whether a file that a crash has left is known to have no writer, and is as it was taken.
func (d *disk) finished(name string, b binned) bool {
	file, state, err := d.openFile(name)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	return err == nil && state == closed && b.matches(info)
}

// tidy restores to dir, or removes, the files in place whose names start with prefix.
func (d *disk) tidy(dir, place, prefix string) (restored bool, err error) {
	entries, err := fs.ReadDir(d.within.FS(), place)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		name, prefixed := strings.CutPrefix(entry.Name(), prefix)
		if !prefixed {
			continue
		}
		b, ours := parseBinned(name)
		info, failure := entry.Info()
		switch hidden := path.Join(place, entry.Name()); {
		case !ours, failure != nil:
		case info.Mode().IsRegular() && !b.matches(info):
			failure = d.restore(dir, hidden, b)
			restored = restored || failure == nil
		case time.Since(time.Unix(b.since, 0)) > binTime, prefix == leavingPrefix && d.finished(hidden, b):
			failure = d.within.Remove(hidden)
		}
		if !errors.Is(failure, fs.ErrNotExist) { // another flow may read this folder too
			err = cmp.Or(err, failure)
		}
	}
	return restored, err
}
