package store

import (
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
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

// blockStarts gives, in order, the sequences up to limit with which a block
// other than the oldest begins. It peeks at JetStream's format, but only for a
// hint: whatever it reads, no result is above limit.
func blockStarts(dir string, limit uint64) ([]uint64, error) {
	const flags = 3 << 62 // JetStream's marks on records that only note a deletion
	paths, err := listBlocks(dir)
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	var starts []uint64
	for _, path := range paths[1:] {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		var head [12]byte // length, sequence
		_, err = io.ReadFull(file, head[:])
		_ = file.Close()
		switch seq := binary.LittleEndian.Uint64(head[4:]); {
		case err != nil || seq == 0 || seq&flags != 0:
		case seq > limit:
			return starts, nil
		default:
			starts = append(starts, seq)
		}
	}
	return starts, nil
}
