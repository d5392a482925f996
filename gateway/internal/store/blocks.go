package store

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// blockSize is how much JetStream puts into one file, given createStream's
// settings. Only a block of one record is ever larger.
const blockSize = 4 << 20

// listBlocks gives the paths of a stream's block files, oldest first.
func listBlocks(dir string) ([]string, error) {
	names, err := list(dir)
	var numbers []int
	for _, name := range names {
		number, isBlock := strings.CutSuffix(name, ".blk")
		if n, err := strconv.Atoi(number); isBlock && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	paths := make([]string, len(numbers))
	for i, n := range numbers {
		paths[i] = filepath.Join(dir, strconv.Itoa(n)+".blk")
	}
	return paths, err
}

// newestBlock reads the last block that holds anything. The path is empty if there is none.
func newestBlock(dir string) (path string, content []byte, err error) {
	paths, err := listBlocks(dir)
	if err != nil {
		return "", nil, err
	}
	for _, path := range slices.Backward(paths) {
		if content, err := os.ReadFile(path); err != nil || len(content) > 0 {
			return path, content, err
		}
	}
	return "", nil, nil
}

// deadBlock is a block that a purge can delete whole.
type deadBlock struct {
	path string
	next uint64 // the sequence with which the following block begins
}

// blocksBelow lists, in order, blocks that end below limit. It peeks at
// JetStream's format, but only for a hint: whatever it reads, no next is above limit.
func blocksBelow(dir string, limit uint64) ([]deadBlock, error) {
	const flags = 3 << 62 // JetStream's marks on records that only note a deletion
	paths, err := listBlocks(dir)
	if err != nil {
		return nil, err
	}
	var dead []deadBlock
	for i := 1; i < len(paths); i++ {
		file, err := os.Open(paths[i])
		if err != nil {
			return nil, err
		}
		var head [12]byte // length, sequence
		_, err = io.ReadFull(file, head[:])
		_ = file.Close()
		switch seq := binary.LittleEndian.Uint64(head[4:]); {
		case err != nil || seq == 0 || seq&flags != 0:
		case seq > limit:
			return dead, nil
		default:
			dead = append(dead, deadBlock{path: paths[i-1], next: seq})
		}
	}
	return dead, nil
}

// holdOpen moves the cost of deleting blocks out from under JetStream's lock,
// where appends would wait for it: the system frees a file at its last close.
func holdOpen(blocks []deadBlock) (release func()) {
	if runtime.GOOS == "windows" { // where an open file cannot be deleted
		return func() {}
	}
	var files []*os.File
	for _, block := range blocks {
		if file, err := os.Open(block.path); err == nil {
			files = append(files, file)
		}
	}
	return func() {
		for _, file := range files {
			_ = file.Close()
		}
	}
}
