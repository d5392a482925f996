package file

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/acquisition/internal/folder"
	"github.com/sluicemq/sluice/internal/remote"
)

// eventsEvery is how many files are opened between two reads of the inotify events while leases work. It keeps the
// kernel's event queue from overflowing.
const eventsEvery = 256

// A disk implements folder.Local. It reads through an os.Root, so that a symbolic link in the folder cannot expose
// a file outside it.
type disk struct {
	root        string
	rootFS      *os.Root
	beforeList  func(dir string) // called before a folder is read
	touched     map[string]bool  // folders that Flush must sync
	buffer      []byte
	lease       func(*os.File) writerState // probeLease, but for tests
	writers     writers
	needsEvents bool // a lease has been denied
	closer      closer
	opened      int
	withTrash   map[string]bool // the folders in which a listing has shown deleted files
	tidyAt      time.Time       // when Tidy may look into them again
}

func newDisk(root string) *disk {
	return &disk{root: root, lease: probeLease, touched: map[string]bool{}, withTrash: map[string]bool{}}
}

// fileError marks an error as concerning one file only, since a local disk has no connection that could have
// failed.
func fileError(err error) error {
	if err == nil {
		return nil
	}
	return &remote.Refusal{Err: err}
}

func (d *disk) Close() error {
	d.writers.close()
	d.closer.stop()
	return d.rootFS.Close()
}

func (d *disk) Abs(name string) string {
	name = filepath.FromSlash(name)
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(d.root, name)
}

func (d *disk) List(_ context.Context, dir string) ([]remote.Entry, error) {
	if dir == "." {
		// The folder may have been replaced or mounted over since the last poll.
		if err := errors.Join(d.rootFS.Close(), d.open()); err != nil {
			return nil, err
		}
	}
	opened, err := d.rootFS.Open(dir)
	if err != nil {
		return nil, fileError(err)
	}
	defer opened.Close()
	if d.beforeList != nil {
		d.beforeList(d.Abs(dir))
	}
	d.writers.watch(d.Abs(dir))
	found, err := opened.ReadDir(-1)
	if err != nil {
		return nil, fileError(err)
	}
	entries := make([]remote.Entry, 0, len(found))
	for _, e := range found {
		info, err := e.Info()
		if entry, shown := d.describe(dir, e.Name(), info, err); shown {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// LookUp implements folder.Local.
func (d *disk) LookUp(name string) (entry remote.Entry, exists bool) {
	info, err := d.rootFS.Lstat(name)
	entry, exists = d.describe(path.Dir(name), path.Base(name), info, err)
	entry.Name = name
	return entry, exists
}

// describe makes an entry of what Lstat has said. It follows a link to a file, and leaves out special files and the trash.
func (d *disk) describe(dir, name string, info fs.FileInfo, err error) (_ remote.Entry, shown bool) {
	if name == trashDir || strings.HasPrefix(name, deletingPrefix) {
		d.withTrash[dir] = true
		return remote.Entry{}, false
	}
	isDir := err == nil && info.IsDir()
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		info, err = d.rootFS.Stat(path.Join(dir, name))
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return remote.Entry{Name: name, Err: err}, true
	case isDir, info.Mode().IsRegular():
		return remote.EntryOf(info), true
	}
	return remote.Entry{}, false
}

// isReplaced reports whether the folder that is open is no longer the one at its path.
func (d *disk) isReplaced() bool {
	if d.rootFS == nil {
		return false
	}
	opened, openedErr := d.rootFS.Stat(".")
	named, err := os.Stat(d.root)
	return openedErr != nil || err != nil || !os.SameFile(opened, named)
}

func (d *disk) open() error {
	rootFS, err := os.OpenRoot(d.root)
	if err == nil {
		d.rootFS = rootFS
	}
	return err
}

func (d *disk) Stat(_ context.Context, name string) (remote.Entry, error) {
	info, err := os.Stat(d.Abs(name))
	if err != nil {
		return remote.Entry{}, fileError(err)
	}
	return remote.EntryOf(info), nil
}

// openFile opens a file that no program is known to be writing. The state is closed or unknown.
func (d *disk) openFile(name string) (*os.File, writerState, error) {
	// This comes first, since our own opening makes an event too.
	state := unknown
	d.opened++
	if d.needsEvents || d.opened%eventsEvery == 0 {
		state = d.writers.stateOf(d.Abs(name))
	}
	// Without O_NONBLOCK, a pipe put in the file's place would hang the flow.
	file, err := d.rootFS.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.EWOULDBLOCK) { // a file server holds a lease for a writer
		return nil, writing, folder.ErrBeingWritten
	} else if err != nil {
		return nil, unknown, err
	}
	answer := d.lease(file)
	if answer == unknown && !d.needsEvents {
		d.needsEvents = true
		_ = file.Close()
		return d.openFile(name)
	}
	state = cmp.Or(answer, state)
	if state == writing {
		_ = file.Close()
		return nil, writing, folder.ErrBeingWritten
	}
	return file, state, nil
}

func (d *disk) Read(_ context.Context, name string, w io.Writer) error {
	file, _, err := d.openFile(name)
	if err != nil {
		return fileError(err)
	}
	defer file.Close()
	if d.buffer == nil {
		d.buffer = make([]byte, 128<<10)
	}
	// The file's own WriteTo would allocate a buffer each time.
	_, err = io.CopyBuffer(w, struct{ io.Reader }{file}, d.buffer)
	return fileError(err)
}

func (d *disk) Remove(_ context.Context, name string) error {
	d.touched[filepath.Dir(d.Abs(name))] = true
	return fileError(d.rootFS.Remove(name))
}

func (d *disk) MkdirAll(_ context.Context, dir string) error {
	return fileError(os.MkdirAll(d.Abs(dir), 0o777))
}

func (d *disk) Rename(ctx context.Context, from, to string) error {
	file, _, err := d.openFile(from)
	if err != nil {
		return fileError(err)
	}
	info, err := file.Stat()
	if err := errors.Join(err, file.Close()); err != nil {
		return fileError(err)
	}
	to = d.Abs(to)
	d.touched[filepath.Dir(d.Abs(from))], d.touched[filepath.Dir(to)] = true, true
	err = os.Rename(d.Abs(from), to)
	if !errors.Is(err, syscall.EXDEV) {
		return fileError(err)
	}
	if err := d.copy(ctx, from, to, info); err != nil {
		return fileError(err)
	}
	err = d.Delete(ctx, remote.Entry{Name: from, Size: info.Size(), Time: info.ModTime()})
	if err != nil {
		_ = os.Remove(to) // or each poll would leave another copy
	}
	return err
}

// copy stands in for a rename to another volume.
func (d *disk) copy(ctx context.Context, from, to string, info fs.FileInfo) error {
	temporary, err := os.CreateTemp(filepath.Dir(to), ".sluice-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary.Name()) }()
	if err := errors.Join(d.Read(ctx, from, temporary), temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	// Some volumes keep neither.
	_ = os.Chmod(temporary.Name(), info.Mode().Perm())
	_ = os.Chtimes(temporary.Name(), info.ModTime(), info.ModTime())
	if err := os.Rename(temporary.Name(), to); err != nil {
		return err
	}
	return remote.SyncFolder(filepath.Dir(to))
}

// Flush implements folder.Local.
func (d *disk) Flush() error {
	d.closer.start()
	for dir := range d.touched {
		delete(d.touched, dir)
		if err := remote.SyncFolder(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
