// Package faultdisk is a file system in memory for tests. It knows which writes have
// been synced, so it can lose the others as a power cut does. It can also fail, hang,
// fill up and damage its files. Linux mounts it through FUSE. It is not API.
package faultdisk

import (
	"context"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"
)

// A Condition is how a disk answers.
type Condition int

const (
	// Sound does all that is asked.
	Sound Condition = iota
	// FailingSyncs answers each sync with EIO. As on Linux, the pages of that sync can
	// still be read, and no later sync writes them unless they are changed again.
	FailingSyncs
	// Full has no room for another page or folder.
	Full
	// Stalled answers no write, sync or change of a name until its condition changes.
	Stalled
)

// longestSync bounds how long a sync takes. Without that time, a power cut would hardly ever meet one.
const longestSync = 2 * time.Millisecond

// A Disk is safe for concurrent use.
type Disk struct {
	naming Naming

	mu        sync.Mutex
	root      *node
	unsynced  []nameChange
	lastInode uint64
	condition Condition
	changed   chan struct{} // closed when the condition changes
	refusals  int
}

// New returns an empty, sound disk.
func New(naming Naming) *Disk {
	d := &Disk{naming: naming, changed: make(chan struct{})}
	d.root = d.newNode(syscall.S_IFDIR | 0o700)
	return d
}

// Set changes the disk's condition.
func (d *Disk) Set(c Condition) {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.changed)
	d.condition, d.changed = c, make(chan struct{})
}

// Refusals counts the requests that a bad condition has failed or held up.
func (d *Disk) Refusals() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.refusals
}

// change does work under the lock, once the disk is not stalled.
func (d *Disk) change(ctx context.Context, work func() syscall.Errno) syscall.Errno {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.condition == Stalled {
		d.refusals++
		changed := d.changed
		d.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done(): // by a signal; a killed process cannot end before it has its answer
		}
		d.mu.Lock()
		if ctx.Err() != nil {
			return syscall.EINTR
		}
	}
	return work()
}

func (d *Disk) refuse(errno syscall.Errno) syscall.Errno {
	d.refusals++
	return errno
}

// write stores as much of data as there is room for.
func (d *Disk) write(ctx context.Context, n *node, data []byte, offset int) (written int, errno syscall.Errno) {
	errno = d.change(ctx, func() syscall.Errno {
		if room := pages(len(n.cached))*pageSize - offset; d.condition == Full && len(data) > room {
			if room <= 0 {
				return d.refuse(syscall.ENOSPC)
			}
			data = data[:room]
		}
		n.write(data, offset)
		written, n.modified = len(data), time.Now()
		return 0
	})
	return written, errno
}

func (d *Disk) sync(ctx context.Context, n *node) syscall.Errno {
	time.Sleep(rand.N(longestSync))
	return d.change(ctx, func() syscall.Errno {
		if d.condition == FailingSyncs {
			clear(n.dirty)
			return d.refuse(syscall.EIO)
		}
		n.sync()
		d.syncNames(n)
		return 0
	})
}

// WriteBack stores all that waits for a sync, as a kernel does now and then. Nothing else does so unasked.
func (d *Disk) WriteBack() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.storeNames(map[*node]bool{}, func() bool { return true })
	d.root.walk("", func(_ string, n *node) { n.sync() })
}

// Odds draws a value for CutPower. Half of the time it is 0, with which nothing unsynced survives.
func Odds(random *rand.Rand) float64 { return max(0, 2*random.Float64()-1) }

// CutPower keeps each sector and change of a name that has not been synced with those odds. It
// returns how many were lost, and leaves the disk sound. No process may be using
// the disk: set it Stalled at the moment of the cut, and then kill them.
func (d *Disk) CutPower(odds float64, random *rand.Rand) (lost int) {
	defer d.Set(Sound)
	d.mu.Lock()
	defer d.mu.Unlock()
	lands := func() bool { return random.Float64() < odds }
	lost = d.cutNames(lands)
	d.root.walk("", func(_ string, n *node) {
		lost += n.cutPower(lands, random)
		if n != d.root {
			n.inode = d.newInode() // so that the kernel forgets what it knew of it
		}
	})
	return lost
}
