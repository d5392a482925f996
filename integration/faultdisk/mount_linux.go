package faultdisk

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Mount is TryMount, but skips the test where FUSE is not allowed.
func Mount(t testing.TB, dir string, naming Naming) *Disk {
	t.Helper()
	d, err := TryMount(t, dir, naming)
	if err != nil {
		t.Skip(err)
	}
	return d
}

// TryMount makes dir, and puts an empty disk there until the test ends. It returns an error only
// if FUSE is not allowed. Call it in hubtest.InOwnNamespaces, and leave dir to other processes:
// one that is killed while it waits for its own file system can never end.
func TryMount(t testing.TB, dir string, naming Naming) (*Disk, error) {
	t.Helper()
	hubtest.Must(t, os.MkdirAll(dir, 0o700))
	device, err := mountDevice(dir)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENODEV) {
		return nil, fmt.Errorf("the test disk needs FUSE, which this machine does not allow: %w", err)
	}
	hubtest.Must(t, err)
	d := New(naming)
	// With no time-outs set the kernel keeps no names or sizes, and with direct I/O no content. So it sees damage at once.
	server, err := fs.Mount(fmt.Sprint("/dev/fd/", device), &served{disk: d, node: d.root}, &fs.Options{
		MountOptions: fuse.MountOptions{DisableXAttrs: true, DisableReadDirPlus: true},
	})
	hubtest.Must(t, err)
	t.Cleanup(func() {
		d.Set(Sound)
		hubtest.Must(t, syscall.Unmount(dir, syscall.MNT_FORCE|syscall.MNT_DETACH))
		server.Wait()
	})
	return d, nil
}

// mountDevice stands in for the library's own mount, which would leave the device open in child processes. They could then never end.
func mountDevice(dir string) (device int, err error) {
	device, err = syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open /dev/fuse: %w", err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d", device, syscall.S_IFDIR, os.Getuid(), os.Getgid())
	if err := syscall.Mount("faultdisk", dir, "fuse", syscall.MS_NOSUID|syscall.MS_NODEV, options); err != nil {
		_ = syscall.Close(device)
		return 0, fmt.Errorf("mount %s: %w", dir, err)
	}
	return device, nil
}

// served is a node as the kernel knows it.
type served struct {
	fs.Inode
	disk *Disk
	node *node
}

// An openFile has the flags with which it was opened.
type openFile struct{ flags uint32 }

func (n *node) describe(out *fuse.Attr) {
	out.Mode, out.Size, out.Nlink = n.mode, uint64(len(n.cached)), 1
	out.SetTimes(nil, &n.modified, nil)
}

// child needs the disk's lock.
func (s *served) child(ctx context.Context, n *node, out *fuse.EntryOut) *fs.Inode {
	n.describe(&out.Attr)
	return s.NewInode(ctx, &served{disk: s.disk, node: n}, fs.StableAttr{Mode: n.mode & syscall.S_IFMT, Ino: n.inode})
}

func (s *served) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	if n := s.node.names[name]; n != nil {
		return s.child(ctx, n, out), 0
	}
	return nil, syscall.ENOENT
}

func (s *served) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	var entries []fuse.DirEntry
	for _, name := range slices.Sorted(maps.Keys(s.node.names)) {
		n := s.node.names[name]
		entries = append(entries, fuse.DirEntry{Name: name, Mode: n.mode, Ino: n.inode})
	}
	return fs.NewListDirStream(entries), 0
}

func (s *served) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	s.node.describe(&out.Attr)
	return 0
}

func (s *served) Setattr(ctx context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return s.disk.change(ctx, func() syscall.Errno {
		if size, set := in.GetSize(); set {
			s.node.truncate(int(size))
		}
		if mode, set := in.GetMode(); set {
			s.node.mode = s.node.mode&syscall.S_IFMT | mode
		}
		s.node.describe(&out.Attr)
		return 0
	})
}

func (s *served) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	const blocks = 64 << 30 / pageSize
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	*out = fuse.StatfsOut{Blocks: blocks, Bsize: pageSize, Frsize: pageSize, NameLen: 255}
	if s.disk.condition != Full {
		out.Bfree, out.Bavail = blocks, blocks
	}
	return 0
}

func (s *served) create(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (inode *fs.Inode, errno syscall.Errno) {
	errno = s.disk.change(ctx, func() syscall.Errno {
		n, errno := s.disk.create(entry{s.node, name}, mode)
		if errno == 0 {
			inode = s.child(ctx, n, out)
		}
		return errno
	})
	return inode, errno
}

func (s *served) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return s.create(ctx, name, syscall.S_IFDIR|mode, out)
}

func (s *served) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	inode, errno := s.create(ctx, name, syscall.S_IFREG|mode, out)
	return inode, &openFile{flags}, fuse.FOPEN_DIRECT_IO, errno
}

func (s *served) Open(_ context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return &openFile{flags}, fuse.FOPEN_DIRECT_IO, 0
}

func (s *served) Unlink(ctx context.Context, name string) syscall.Errno {
	return s.disk.change(ctx, func() syscall.Errno { return s.disk.move(entry{s.node, name}, entry{}) })
}

func (s *served) Rmdir(ctx context.Context, name string) syscall.Errno { return s.Unlink(ctx, name) }

func (s *served) Rename(ctx context.Context, name string, folder fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if flags != 0 {
		return syscall.EINVAL
	}
	return s.disk.change(ctx, func() syscall.Errno {
		return s.disk.move(entry{s.node, name}, entry{folder.(*served).node, newName})
	})
}

func (s *served) Read(_ context.Context, _ fs.FileHandle, dest []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return fuse.ReadResultData(dest[:copy(dest, part(s.node.cached, int(offset), len(dest)))]), 0
}

func (s *served) Write(ctx context.Context, f fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	written, errno := s.disk.write(ctx, s.node, data, int(offset))
	// With direct I/O, the kernel leaves O_SYNC and O_DSYNC to the file system.
	if errno == 0 && f.(*openFile).flags&syscall.O_DSYNC != 0 {
		errno = s.disk.sync(ctx, s.node)
	}
	return uint32(written), errno
}

func (s *served) Fsync(ctx context.Context, _ fs.FileHandle, _ uint32) syscall.Errno {
	return s.disk.sync(ctx, s.node)
}
