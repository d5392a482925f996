package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// largeConsumers has each consumer leave its socket unread for a while, as a program does that is at work.
func largeConsumers(t *trial, b broker, size int) []figure {
	const bodySize, busy = 20 * mib, 3 * time.Second
	if rabbit, isRabbit := b.server.(*hubtest.Peer); isRabbit {
		rabbit.Tool("rabbitmqctl", "eval", fmt.Sprintf("persistent_term:put(max_message_size, %d).", 2*bodySize))
	}
	l := exactly(size, "-size", fmt.Sprint(bodySize), "-window", "2", "-prefetch", "1")
	l.run(t, b, "-mode", "fill")
	chill(t, b)
	var r report
	figures := strain(t, b, func() {
		r = l.within(t, b, *bound, "-mode", "drain", "-consumers", fmt.Sprint(size), "-busy", busy.String())
	})
	return append(figures, share("arrived", r.Received, size))
}

// strain measures what work costs the broker, and a sender to another queue.
func strain(t *trial, b broker, work func()) []figure {
	var peak float64
	var took time.Duration
	slowest := slowestConfirmDuring(t, b, func() {
		start := time.Now()
		peak = peakDuring(t, b.anonymous, work)
		took = time.Since(start)
	})
	return []figure{less("time, s", took.Seconds()), less(anonymousFigure, peak), milliseconds("slowest confirm on another queue", slowest)}
}

// largeFile passes a file of size MiB from a folder to a queue, and on to another folder.
func largeFile(t *trial, b broker, size int) []figure {
	from, to, staged := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "large")
	content := make([]byte, size*mib)
	_, _ = rand.Read(content) // it never fails
	t.check(os.WriteFile(staged, content, 0o600))
	t.check(uncache(staged))
	b.reconfigure(t, fmt.Sprintf(`
limits: {max_message_size: 1GiB}
flows:
  in: {from: {url: "file://%s", after: delete}, to: /queue/passing}
  out: {from: /queue/passing, to: {url: "file://%s"}}`, from, to))

	arrived := filepath.Join(to, "large")
	figures := strain(t, b, func() {
		t.check(os.Rename(staged, filepath.Join(from, "large")))
		for deadline := time.Now().Add(*bound); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if _, err := os.Stat(arrived); err == nil {
				return
			}
		}
	})
	copied, err := os.ReadFile(arrived)
	t.check(err)
	if !bytes.Equal(copied, content) {
		t.Fatalf("the file has changed on the way")
	}
	return figures
}
