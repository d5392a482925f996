package replica

import (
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

// listBlocks gives the paths of a stream's block files, oldest first.
func listBlocks(dir string) ([]string, error) {
	names, err := disk.List(dir)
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

// blocksOf gives the folder of a stream's block files.
func blocksOf(storeDir, stream string) string {
	return filepath.Join(storeDir, server.JetStreamStoreDir, account, "streams", stream, "msgs")
}
