package store

import (
	"testing"
)

// blockFiles lists the blocks of virtual host "/", oldest first.
func blockFiles(t testing.TB, dir string) []string {
	t.Helper()
	paths, err := listBlocks(folder(dir).blocks(streamName("/")))
	must(t, err)
	return paths
}
