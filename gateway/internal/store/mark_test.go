package store

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheMarkFollowsConfirmsByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "mark")
		m, err := createMark(path, "/", position{floor: 1}, quiet)
		must(t, err)
		for _, seq := range []uint64{7, 1 << 40} {
			m.confirm(seq - 1)
			m.confirm(seq)
			time.Sleep(markDelay)
			synctest.Wait()
			saved, err := loadMark(path, quiet)
			must(t, err)
			if got := saved.position().confirmed; got != seq {
				t.Fatalf("the file has %d, want %d", got, seq)
			}
		}
	})
}
