package journal

import (
	"testing"
	"time"
)

func TestPacing(t *testing.T) {
	const sync, small = 300 * time.Microsecond, 2000
	t.Run("a sender that waits for each confirm is never held back", func(t *testing.T) {
		var p pacer
		for range 100 {
			if pause := p.after(sync, small, false); pause != 0 {
				t.Fatalf("paused for %v", pause)
			}
		}
	})
	t.Run("it ends soon after the crowd has gone", func(t *testing.T) {
		var p pacer
		paced := 0
		for i := range 100 {
			if p.after(sync, small, i == 0) > 0 {
				paced++
			}
		}
		if paced != crowdMemory {
			t.Errorf("paced %d batches", paced)
		}
	})
	for _, c := range []struct {
		name       string
		took, want time.Duration
		size       int
	}{
		{"a crowd waits for half a sync", sync, sync / 2, small},
		{"a slow disk does not lengthen the pause", time.Second, longestPause, small},
		{"a fast disk has none", 40 * time.Microsecond, 0, small},
		{"full batches have none", sync, 0, fullBatch},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := new(pacer).after(c.took, c.size, true); got != c.want {
				t.Errorf("paused for %v, want %v", got, c.want)
			}
		})
	}
}
