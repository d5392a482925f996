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
// moved to a bin, a hidden folder beside it where nobody opens it anew. It is removed
// at once if it is known to have no writer, and otherwise after binTime. One that
// changes in the bin goes back.
const (
	binName = ".sluice-deleted"
	binTime = time.Hour
)

// A binned is a file in a bin. Its name there holds all of this, so it outlives the process.
type binned struct {
	since      int64 // in Unix seconds
	size, time int64 // as it was taken
	base       string
}

const binnedForm = "%d_%d_%d_"

func (b binned) name() string {
	const maxName = 255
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
func (d *disk) Delete(ctx context.Context, listed remote.Entry) error {
	file, state, err := d.openFile(listed.Name)
	if err != nil {
		return refusal(err)
	}
	if runtime.GOOS == "windows" {
		_ = file.Close() // or it could not be renamed
	}
	defer file.Close()
	dir := path.Dir(listed.Name)
	b := binned{since: time.Now().Unix(), size: listed.Size, time: listed.Time.UnixNano(), base: path.Base(listed.Name)}
	inBin := path.Join(dir, binName, b.name())
	d.touched[d.Abs(dir)] = true
	if err := d.moveToBin(listed.Name, inBin); errors.Is(err, syscall.ENOSPC) && state == closed {
		return d.Remove(ctx, listed.Name) // a full disk has no room for a bin
	} else if err != nil {
		return refusal(err)
	}
	state = cmp.Or(d.lease(file), state)
	info, err := d.within.Lstat(inBin)
	switch {
	case err != nil:
		return refusal(err)
	case info.Mode()&fs.ModeSymlink != 0: // removing a link loses no bytes
	case state == writing, !b.matches(info):
		return refusal(cmp.Or(d.restore(inBin, b), folder.ErrChanged))
	case state == unknown:
		return nil
	}
	return refusal(d.within.Remove(inBin))
}

func (d *disk) moveToBin(name, inBin string) error {
	d.bins[path.Dir(name)] = true
	err := d.within.Rename(name, inBin)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.within.Mkdir(path.Dir(inBin), 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.within.Rename(name, inBin)
}

// restore puts a file back in its folder, beside any that has taken its name.
func (d *disk) restore(inBin string, b binned) error {
	name, err := folder.FreeName(path.Join(path.Dir(path.Dir(inBin)), b.base), func(name string) error {
		_, err := d.within.Lstat(name)
		return err
	})
	if err != nil {
		return err
	}
	return d.within.Rename(inBin, name)
}

// Tidy implements folder.Local.
func (d *disk) Tidy() (restored bool, err error) {
	began := time.Now()
	if began.Before(d.tidyAt) {
		return false, nil
	}
	for dir := range d.bins {
		back, failure := d.tidyBin(path.Join(dir, binName))
		restored, err = restored || back, cmp.Or(err, failure)
	}
	d.removeEmptyBins()
	// Large bins get a tenth of the flow's time at most.
	if took := time.Since(began); took > 100*time.Millisecond && err == nil {
		d.tidyAt = began.Add(10 * took)
	}
	return restored, err
}

func (d *disk) tidyBin(bin string) (restored bool, err error) {
	entries, err := fs.ReadDir(d.within.FS(), bin)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		b, ours := parseBinned(entry.Name())
		info, failure := entry.Info()
		switch inBin := path.Join(bin, entry.Name()); {
		case !ours, failure != nil:
		case info.Mode().IsRegular() && !b.matches(info):
			failure = d.restore(inBin, b)
			restored = restored || failure == nil
		case time.Since(time.Unix(b.since, 0)) > binTime:
			failure = d.within.Remove(inBin)
		}
		if !errors.Is(failure, fs.ErrNotExist) { // another flow may share the bin
			err = cmp.Or(err, failure)
		}
	}
	return restored, err
}

// removeEmptyBins forgets the others too, until a listing shows them again.
func (d *disk) removeEmptyBins() {
	for dir := range d.bins {
		_ = d.within.Remove(path.Join(dir, binName))
	}
	clear(d.bins)
}
