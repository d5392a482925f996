package faultdisk

import (
	"maps"
	"path"
	"slices"
	"syscall"
	"time"
)

// Naming says what it takes for a file's name to outlast a power cut.
type Naming int

const (
	// ByFolder takes a sync of the folder, which is all that POSIX promises.
	ByFolder Naming = iota
	// ByFileOrFolder is also content with a sync of the file, as ext4, XFS and Btrfs are.
	ByFileOrFolder
)

// A node is a file or a folder.
type node struct {
	inode    uint64
	mode     uint32
	modified time.Time
	content
	// A folder's entries, as readers see them and as the disk has them.
	names, storedNames map[string]*node
}

func (n *node) isFolder() bool { return n.mode&syscall.S_IFMT == syscall.S_IFDIR }

func (d *Disk) newInode() uint64 {
	d.lastInode++
	return d.lastInode
}

func (d *Disk) newNode(mode uint32) *node {
	return &node{
		inode: d.newInode(), mode: mode, modified: time.Now(), content: content{dirty: map[int]bool{}},
		names: map[string]*node{}, storedNames: map[string]*node{},
	}
}

// walk visits n and all below it, in the order of their paths.
func (n *node) walk(at string, visit func(path string, n *node)) {
	visit(at, n)
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		n.names[name].walk(path.Join(at, name), visit)
	}
}

// An entry is a name in a folder. The zero value is no place.
type entry struct {
	folder *node
	name   string
}

// A nameChange creates, renames or removes a node. It reaches the disk whole or not at all.
type nameChange struct {
	node     *node
	from, to entry
}

func (c nameChange) apply(names func(folder *node) map[string]*node) {
	if c.from.folder != nil {
		delete(names(c.from.folder), c.from.name)
	}
	if c.to.folder != nil {
		names(c.to.folder)[c.to.name] = c.node
	}
}

func (d *Disk) changeName(c nameChange) {
	c.apply(func(folder *node) map[string]*node { return folder.names })
	d.unsynced = append(d.unsynced, c)
}

func (d *Disk) create(at entry, mode uint32) (*node, syscall.Errno) {
	n := d.newNode(mode)
	switch {
	case at.folder.names[at.name] != nil:
		return nil, syscall.EEXIST
	case n.isFolder() && d.condition == Full:
		return nil, d.refuse(syscall.ENOSPC)
	}
	d.changeName(nameChange{node: n, to: at})
	return n, 0
}

// move renames a node, or removes it if to is no place.
func (d *Disk) move(from, to entry) syscall.Errno {
	n := from.folder.names[from.name]
	doomed := n
	if to.folder != nil {
		doomed = to.folder.names[to.name]
	}
	switch {
	case n == nil:
		return syscall.ENOENT
	case doomed != nil && len(doomed.names) > 0:
		return syscall.ENOTEMPTY
	}
	d.changeName(nameChange{n, from, to})
	return 0
}

func (d *Disk) syncNames(n *node) {
	d.storeNames(map[*node]bool{n: true}, func() bool { return false })
}

// storeNames stores the changes that concern the nodes that are due, and those that land by
// chance. The changes of one folder reach the disk in order, so each takes the earlier ones along.
func (d *Disk) storeNames(due map[*node]bool, lands func() bool) {
	var stored, left []nameChange
	for _, c := range slices.Backward(d.unsynced) {
		concerned := []*node{c.from.folder, c.to.folder}
		if d.naming == ByFileOrFolder {
			concerned = append(concerned, c.node)
		}
		if !slices.ContainsFunc(concerned, func(n *node) bool { return n != nil && due[n] }) && !lands() {
			left = append(left, c)
			continue
		}
		stored = append(stored, c)
		for _, n := range concerned {
			due[n] = true
		}
	}
	for _, c := range slices.Backward(stored) {
		c.apply(func(folder *node) map[string]*node { return folder.storedNames })
	}
	slices.Reverse(left)
	d.unsynced = left
}

// cutNames returns how many changes were lost.
func (d *Disk) cutNames(lands func() bool) (lost int) {
	d.storeNames(map[*node]bool{}, lands)
	lost, d.unsynced = len(d.unsynced), nil
	d.root.walk("", func(_ string, n *node) { n.names = maps.Clone(n.storedNames) })
	return lost
}
