package main

import (
	"fmt"
	"time"
)

const anonymousFigure = "peak anonymous memory, MiB"

// queued fills a queue, kills the broker, and times its start up to the first delivery.
func queued(bodySize int) func(*trial, broker, int) []figure {
	return func(t *trial, b broker, size int) []figure {
		var fill report
		peak := peakDuring(t, b.anonymous, func() { fill = exactly(size, "-size", fmt.Sprint(bodySize)).run(t, b, "-mode", "fill") })
		figures := []figure{
			more("fill, messages a second", fill.Rate), less(anonymousFigure, peak),
			less("anonymous memory when full, MiB", b.anonymous(t)), less("data folder, MiB", folderSize(b.DataDir())/mib),
		}
		b.Kill()
		chill(t, b)
		start := time.Now()
		b.Start()
		first, came, err := b.channel(t).Get("mqload", false)
		t.check(err)
		if !came {
			t.Fatalf("the queue is empty after the restart")
		}
		figures = append(figures, less("restart, s", time.Since(start).Seconds()), share("kept", int(first.MessageCount)+1, size))
		figures = append(figures, readsOf(t, b).figures("MiB", mib)...)
		return append(figures, less("anonymous memory after the restart, MiB", b.anonymous(t)))
	}
}

func longTransaction(t *trial, b broker, size int) []figure {
	var r report
	peak := peakDuring(t, b.anonymous, func() {
		r = exactly(size, "-size", "100", "-tx", fmt.Sprint(size)).attempt(t, b, *bound, "-mode", "fill")
	})
	if r.Error != "" {
		t.Logf("the transaction failed: %s", r.Error)
	}
	return []figure{share("committed", r.Confirmed, size), less("time, s", r.Seconds), less(anonymousFigure, peak)}
}
