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
		if paced != pacedBatches {
			t.Errorf("paced %d batches", paced)
		}
	})
	t.Run("a stream is synced once a period, until it has ended", func(t *testing.T) {
		var j Journal
		j.Streaming()
		for i := range pacedBatches + 1 {
			if pause, paced := j.pacer.after(sync, small, false), i < pacedBatches; paced && pause != streamPeriod-sync || !paced && pause != 0 {
				t.Errorf("batch %d paused for %v", i, pause)
			}
		}
		j.Streaming()
		if pause := j.pacer.after(10*time.Microsecond, small, false); pause != 0 {
			t.Errorf("a fast disk paused for %v", pause)
		}
		const quick = 140 * time.Microsecond
		if pause := j.pacer.after(quick, small, false); pause != quick {
			t.Errorf("a sync of %v was followed by a pause of %v", quick, pause)
		}
		if slow, full := j.pacer.after(streamPeriod, small, false), j.pacer.after(sync, fullBatch, false); slow != 0 || full != 0 {
			t.Errorf("a slow disk paused for %v, and a full batch for %v", slow, full)
		}
	})
	for _, c := range []struct {
		name       string
		took, want time.Duration
		size       int
	}{
		{"a crowd waits for half a sync", sync, sync / 2, small},
		{"a slow disk does not lengthen the pause", time.Second, concurrentPause, small},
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
