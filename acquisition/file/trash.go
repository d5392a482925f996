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
// writer it is then removed. Otherwise it waits for trashRetention in the trash, a hidden folder
// beside it, and goes back if it changes meanwhile.
const (
	trashDir       = ".sluice-deleted"
	deletingPrefix = trashDir + "_"
	trashRetention = time.Hour
)

// A trashedFile is a file that is being deleted. These fields are encoded in its name, so that they survive a
// restart.
type trashedFile struct {
	since      int64 // in Unix seconds
	size, time int64 // as it was taken
	base       string
}

const trashNameFormat = "%d_%d_%d_"

func (f trashedFile) name() string {
	const maxName = 255 - len(deletingPrefix)
	start := fmt.Sprintf(trashNameFormat, f.since, f.size, f.time)
	if over := len(start) + len(f.base) - maxName; over > 0 {
		// A pattern looks at the two ends. The sum keeps two such names apart.
		sum := fmt.Sprintf("~%08x~", crc32.ChecksumIEEE([]byte(f.base)))
		keep := (len(f.base) - over - len(sum)) / 2
		return start + strings.ToValidUTF8(f.base[:keep]+sum+f.base[len(f.base)-keep:], "")
	}
	return start + f.base
}

func parseTrashName(name string) (b trashedFile, ok bool) {
	if _, err := fmt.Sscanf(strings.ReplaceAll(name, "_", " "), "%d %d %d", &b.since, &b.size, &b.time); err != nil {
		return b, false
	}
	b.base, ok = strings.CutPrefix(name, fmt.Sprintf(trashNameFormat, b.since, b.size, b.time))
	return b, ok && b.base != ""
}

func (f trashedFile) matches(info fs.FileInfo) bool {
	return info.Size() == f.size && info.ModTime().UnixNano() == f.time
}

// Delete implements folder.Local.
func (d *disk) Delete(_ context.Context, listed remote.Entry) error {
	file, state, err := d.openFile(listed.Name)
	if err != nil {
		return fileError(err)
	}
	defer d.closer.add(file)
	b := trashedFile{since: time.Now().Unix(), size: listed.Size, time: listed.Time.UnixNano(), base: path.Base(listed.Name)}
	// Renaming a file away and back would wake the flow for nothing.
	if info, err := file.Stat(); err == nil && !b.matches(info) {
		return fileError(folder.ErrChanged)
	}
	if runtime.GOOS == "windows" {
		_ = file.Close() // or it could not be renamed
	}
	dir := path.Dir(listed.Name)
	d.touched[d.Abs(dir)] = true
	hidden := path.Join(dir, deletingPrefix+b.name())
	if err := d.rootFS.Rename(listed.Name, hidden); errors.Is(err, syscall.ENOSPC) && state == closed {
		return fileError(d.rootFS.Remove(listed.Name)) // the disk is too full for a rename
	} else if err != nil {
		return fileError(err)
	}
	state = cmp.Or(d.lease(file), state)
	info, err := d.rootFS.Lstat(hidden)
	switch {
	case err != nil:
		return fileError(err)
	case info.Mode()&fs.ModeSymlink != 0: // removing a link loses no bytes
	case state == writing, !b.matches(info):
		return fileError(cmp.Or(d.restore(dir, hidden, b), folder.ErrChanged))
	case state == unknown:
		_ = d.moveToTrash(dir, hidden, b) // Tidy sees to it in either place
		return nil
	}
	return fileError(d.rootFS.Remove(hidden))
}

func (d *disk) moveToTrash(dir, name string, b trashedFile) error {
	if err := d.rootFS.Mkdir(path.Join(dir, trashDir), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.rootFS.Rename(name, path.Join(dir, trashDir, b.name()))
}

// restore puts a file back in its folder, beside any that has taken its name.
func (d *disk) restore(dir, hidden string, b trashedFile) error {
	name, err := folder.FreeName(path.Join(dir, b.base), func(name string) error {
		_, err := d.rootFS.Lstat(name)
		return err
	})
	if err != nil {
		return err
	}
	return d.rootFS.Rename(hidden, name)
}

// Tidy implements folder.Local.
func (d *disk) Tidy() (restored bool, err error) {
	began := time.Now()
	if began.Before(d.tidyAt) {
		return false, nil
	}
	for dir := range d.withTrash {
		back, failure := d.tidy(dir, dir, deletingPrefix)
		backFromTrash, trashFailure := d.tidy(dir, path.Join(dir, trashDir), "")
		restored, err = restored || back || backFromTrash, cmp.Or(err, failure, trashFailure)
		_ = d.rootFS.Remove(path.Join(dir, trashDir)) // if it is empty
	}
	clear(d.withTrash)
	// A large trash gets a tenth of the flow's time at most.
	if took := time.Since(began); took > 100*time.Millisecond && err == nil {
		d.tidyAt = began.Add(10 * took)
	}
	return restored, err
}

// isComplete reports whether a file that a crash left under its hidden name is unchanged and is known to have no
// writer.
func (d *disk) isComplete(name string, b trashedFile) bool {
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
	entries, err := fs.ReadDir(d.rootFS.FS(), place)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		name, prefixed := strings.CutPrefix(entry.Name(), prefix)
		if !prefixed {
			continue
		}
		b, ours := parseTrashName(name)
		info, failure := entry.Info()
		switch hidden := path.Join(place, entry.Name()); {
		case !ours, failure != nil:
		case info.Mode().IsRegular() && !b.matches(info):
			failure = d.restore(dir, hidden, b)
			restored = restored || failure == nil
		case time.Since(time.Unix(b.since, 0)) > trashRetention:
			failure = d.rootFS.Remove(hidden)
		case prefix == deletingPrefix:
			if complete := d.isComplete(hidden, b); complete {
				failure = d.rootFS.Remove(hidden)
			}
		}
		if !errors.Is(failure, fs.ErrNotExist) { // another flow may read this folder too
			err = cmp.Or(err, failure)
		}
	}
	return restored, err
}
