package file

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// probeLease finds out whether a file is open for writing, by taking a read lease and releasing it. The kernel
// grants leases only to the file's owner and to a process with CAP_LEASE; for others the state is unknown.
func probeLease(file *os.File) (state writerState) {
	raw, err := file.SyscallConn()
	if err != nil {
		return unknown
	}
	_ = raw.Control(func(fd uintptr) {
		switch _, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK); err {
		case nil:
			_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK)
			state = closed
		case unix.EAGAIN:
			state = writing
		}
		if state != unknown && !leaseIsReliable(int(fd), state) {
			state = unknown
		}
	})
	return state
}

// leaseIsReliable is false for file systems that other machines write to. NFS and SMB refuse a lease whenever the
// server has delegated nothing, and the others grant one without asking the server.
func leaseIsReliable(fd int, state writerState) bool {
	var volume unix.Statfs_t
	if err := unix.Fstatfs(fd, &volume); err != nil {
		return false
	}
	switch uint32(volume.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return false
	case unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC:
		return state == writing
	}
	return true
}

// writers uses inotify to track who opens, writes and closes files, for folders where leases are not available. It
// has no goroutine: events wait in the kernel until they are read.
type writers struct {
	fd      int
	buffer  []byte           // nil while there is no fd
	folders map[int32]string // by watch descriptor
	files   map[string]usage // by path
	moving  usage            // of the file that is being renamed
	cookie  uint32           // which pairs the two events of that rename
}

// A usage is what the events have shown of one file.
type usage struct {
	opens     int
	writtenAt time.Time // zero once a writer has closed it
	finished  bool      // a writer has closed it, and none has written since
}

const watched = unix.IN_CREATE | unix.IN_OPEN | unix.IN_MODIFY | unix.IN_CLOSE | unix.IN_MOVE | unix.IN_DELETE | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR

// watch may fail, which leaves the state of the folder's files unknown.
func (w *writers) watch(dir string) {
	if w.buffer == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return
		}
		*w = writers{fd: fd, buffer: make([]byte, 64<<10), folders: map[int32]string{}, files: map[string]usage{}}
	}
	w.readEvents()
	if watch, err := unix.InotifyAddWatch(w.fd, dir, watched); err == nil {
		w.folders[int32(watch)] = dir
	}
}

func (w *writers) stateOf(name string) writerState {
	w.readEvents()
	switch u := w.files[name]; {
	// The kernel merges like events, so a count can be off. It holds no file for ever.
	case u.opens > 0 && time.Since(u.writtenAt) < trashRetention:
		return writing
	case u.opens == 0 && u.finished:
		return closed
	}
	return unknown
}

func (w *writers) readEvents() {
	for w.buffer != nil {
		n, err := unix.Read(w.fd, w.buffer)
		if err != nil || n == 0 {
			return
		}
		for events := w.buffer[:n]; len(events) >= unix.SizeofInotifyEvent; {
			field := func(i int) uint32 { return binary.NativeEndian.Uint32(events[4*i:]) }
			end := unix.SizeofInotifyEvent + int(field(3))
			w.applyEvent(int32(field(0)), field(1), field(2), unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end]))
			events = events[end:]
		}
		if n < len(w.buffer)/2 {
			return // or a writer that never rests would keep us here
		}
	}
}

func (w *writers) applyEvent(watch int32, event, cookie uint32, base string) {
	switch {
	case event&unix.IN_IGNORED != 0:
		delete(w.folders, watch)
		return
	// After lost events, or when a folder has taken its files away, no record can be trusted.
	case event&unix.IN_Q_OVERFLOW != 0, event&unix.IN_ISDIR != 0 && event&unix.IN_MOVED_FROM != 0:
		clear(w.files)
		return
	case event&unix.IN_ISDIR != 0, base == "":
		return
	}
	name := filepath.Join(w.folders[watch], base)
	u := w.files[name]
	switch event {
	case unix.IN_CREATE:
		u = usage{writtenAt: time.Now()}
	case unix.IN_OPEN:
		u.opens++
	case unix.IN_MODIFY:
		u.writtenAt, u.finished = time.Now(), false
	case unix.IN_CLOSE_WRITE:
		u = usage{opens: max(u.opens-1, 0), finished: true}
	case unix.IN_CLOSE_NOWRITE:
		u.opens = max(u.opens-1, 0)
	case unix.IN_MOVED_FROM:
		w.moving, w.cookie, u = u, cookie, usage{}
	case unix.IN_MOVED_TO:
		u = usage{}
		if cookie == w.cookie {
			u = w.moving
		}
	case unix.IN_DELETE:
		u = usage{}
	}
	if u == (usage{}) {
		delete(w.files, name)
	} else {
		w.files[name] = u
	}
}

func (w *writers) close() {
	if w.buffer != nil {
		_ = unix.Close(w.fd)
		*w = writers{}
	}
}
