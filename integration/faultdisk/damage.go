package faultdisk

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// A File is a path from the disk's root, with slashes, and its size when it was listed.
type File struct {
	Path string
	Size int
}

// Files lists the files in the order of their paths.
func (d *Disk) Files() (files []File) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk("", func(path string, n *node) {
		if !n.isFolder() {
			files = append(files, File{path, len(n.cached)})
		}
	})
	return files
}

// damage calls harm if the file exists and has a byte at that offset, and reports whether it did.
func (d *Disk) damage(file string, offset int, harm func(folder, n *node)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	var folder *node
	n := d.root
	for name := range strings.SplitSeq(file, "/") {
		folder, n = n, n.names[name]
		if n == nil {
			return false
		}
	}
	if offset >= len(n.cached) {
		return false
	}
	harm(folder, n)
	return true
}

// FlipBit inverts one bit, for readers and on the disk. It returns false if the file no longer has it.
func (d *Disk) FlipBit(file string, bit int) bool {
	return d.damage(file, bit/8, func(_, n *node) {
		n.cached[bit/8] ^= 1 << (bit % 8)
		if bit/8 < n.kept {
			n.stored[bit/8] ^= 1 << (bit % 8)
		}
	})
}

// Truncate cuts a file short, for readers and on the disk. It returns false if the file is not longer than that.
func (d *Disk) Truncate(file string, size int) bool {
	return d.damage(file, size, func(_, n *node) {
		n.truncate(size)
		n.stored = n.stored[:n.kept]
	})
}

// Remove deletes a file for good. A process that has it open can go on using it. It returns false if the file is gone or empty.
func (d *Disk) Remove(file string) bool {
	return d.damage(file, 0, func(folder, n *node) {
		d.changeName(nameChange{node: n, from: entry{folder, path.Base(file)}})
		d.syncNames(folder)
	})
}

// RemoveFolder deletes a folder of the disk's root for good, if there is one.
func (d *Disk) RemoveFolder(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if n := d.root.names[name]; n != nil {
		n.walk("", func(_ string, n *node) { n.content = content{dirty: map[int]bool{}} }) // the kernel may hold on to the nodes
		d.changeName(nameChange{node: n, from: entry{d.root, name}})
		d.syncNames(d.root)
	}
}

// Wipe deletes everything for good.
func (d *Disk) Wipe() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.root.names)
	clear(d.root.storedNames)
	d.unsynced = nil
}

// Save copies what readers see into a folder of the machine, to be examined after a test.
func (d *Disk) Save(dir string) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.root.walk("", func(path string, n *node) {
		if to := filepath.Join(dir, path); n.isFolder() {
			err = errors.Join(err, os.MkdirAll(to, 0o700))
		} else {
			err = errors.Join(err, os.WriteFile(to, n.cached, 0o600))
		}
	})
	return err
}
