package faultdisk

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

// The kernel notes changes by the page, and a disk writes a sector whole or not at all.
const pageSize, sectorSize = 4096, 512

func pages(size int) int { return (size + pageSize - 1) / pageSize }

// A content is a file's bytes, as readers see them and as the disk has them.
type content struct {
	cached, stored []byte
	dirty          map[int]bool // pages
	// kept is how much of stored no truncation has cut off since the last sync.
	kept int
}

func resized(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

func (c *content) write(data []byte, offset int) {
	end := offset + len(data)
	c.cached = resized(c.cached, max(end, len(c.cached)))
	copy(c.cached[offset:], data)
	for page := offset / pageSize; page < pages(end); page++ {
		c.dirty[page] = true
	}
}

func (c *content) truncate(size int) {
	c.cached, c.kept = resized(c.cached, size), min(c.kept, size)
	maps.DeleteFunc(c.dirty, func(page int, _ bool) bool { return page >= pages(size) })
}

// part returns as much of that range as data has.
func part(data []byte, offset, length int) []byte {
	return data[min(offset, len(data)):min(offset+length, len(data))]
}

func (c *content) sync() {
	c.stored = resized(c.stored[:c.kept], len(c.cached))
	for page := range c.dirty {
		copy(c.stored[page*pageSize:], part(c.cached, page*pageSize, pageSize))
	}
	c.kept = len(c.stored)
	clear(c.dirty)
}

// cutPower asks lands of a truncation, of the file's growth and of each sector that waits
// for a sync. A file may grow without its sectors, and has zeros there. It returns how many sectors readers lose.
func (c *content) cutPower(lands func() bool, random *rand.Rand) (lost int) {
	// What is written after a truncation goes to new blocks, which the old file does not have.
	if c.kept == len(c.stored) || lands() {
		size := c.kept
		if lands() {
			size = len(c.cached)
		} else if lands() {
			size += random.IntN(len(c.cached) - size + 1)
		}
		c.stored = resized(c.stored[:c.kept], size)
		for _, page := range slices.Sorted(maps.Keys(c.dirty)) {
			for at := page * pageSize; at < (page+1)*pageSize; at += sectorSize {
				if lands() {
					copy(part(c.stored, at, sectorSize), part(c.cached, at, sectorSize))
				}
			}
		}
	}
	for at := 0; at < len(c.cached); at += sectorSize {
		if !bytes.HasPrefix(part(c.stored, at, sectorSize), part(c.cached, at, sectorSize)) {
			lost++
		}
	}
	c.cached, c.kept = bytes.Clone(c.stored), len(c.stored)
	clear(c.dirty)
	return lost
}
