package replica

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// blockSize is how much JetStream puts into one file, given replicatedConfig's
// settings. Only a block of one record is ever larger.
const blockSize = 4 << 20

// A fileStore is the folder in which JetStream keeps a stream, or the log of a Raft group.
type fileStore struct {
	name, dir string
	subjects  []string // that its records may have
}

func streamsDir(storeDir string) string {
	return filepath.Join(storeDir, server.JetStreamStoreDir, account, "streams")
}

func groupsDir(storeDir string) string {
	return filepath.Join(storeDir, server.JetStreamStoreDir, server.DEFAULT_SYSTEM_ACCOUNT, "_js_")
}

func streamFiles(storeDir, stream string) fileStore {
	return fileStore{stream, filepath.Join(streamsDir(storeDir), stream), []string{journalPrefix + stream, seedPrefix + stream}}
}

func groupFiles(storeDir, group string) fileStore {
	return fileStore{group, filepath.Join(groupsDir(storeDir), group), []string{""}}
}

func (s fileStore) path(name string) string { return filepath.Join(s.dir, name) }

func (s fileStore) blocksDir() string { return s.path("msgs") }

// purgingDir takes the place of blocksDir when all records are purged. A power cut can undo that
// renaming long after, and JetStream then does it again.
const purgingDir = "__new_msgs__"

// blocks gives the paths of the block files, oldest first.
func (s fileStore) blocks() ([]string, error) {
	if paths, err := blocksIn(s.path(purgingDir)); len(paths) > 0 || err != nil {
		return paths, err
	}
	return blocksIn(s.blocksDir())
}

func blocksIn(dir string) ([]string, error) {
	names, err := disk.List(dir)
	var numbers []int
	for _, name := range names {
		if n, isBlock := blockNumber(name); isBlock {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	paths := make([]string, len(numbers))
	for i, n := range numbers {
		paths[i] = blockPath(dir, n)
	}
	return paths, err
}

func blockPath(dir string, number int) string { return filepath.Join(dir, strconv.Itoa(number)+".blk") }

func blockNumber(name string) (number int, isBlock bool) {
	digits, isBlock := strings.CutSuffix(name, ".blk")
	number, err := strconv.Atoi(digits)
	return number, isBlock && err == nil
}

// A loadedBlock has the sound records with which a block file begins.
type loadedBlock struct {
	content bytes.Buffer
	records []blockRecord
	torn    bool // something else follows them
}

// load reads and checks one block file. It leaves no records if the file cannot be read.
func (b *loadedBlock) load(s fileStore, path string, keepCached bool) error {
	b.content.Reset()
	b.records, b.torn = b.records[:0], false
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !keepCached {
		defer disk.Uncache(file)
	}
	if info, err := file.Stat(); err == nil {
		b.content.Grow(int(min(info.Size(), blockSize)) + bytes.MinRead)
	}
	if _, err := b.content.ReadFrom(file); err != nil {
		return err
	}
	sum := blockChecksum(s.name, path)
	for rest := b.content.Bytes(); len(rest) > 0 && !b.torn; {
		r, size := parseRecord(rest, sum, s.subjects)
		rest, b.torn = rest[size:], size == 0
		if r.seq != 0 {
			b.records = append(b.records, r)
		}
	}
	return nil
}
