package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const mib = 1 << 20

// cpu returns the processor time that the broker has used, to a hundredth of a second.
func (b broker) cpu(t *trial) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", b.Pid()))
	t.check(err)
	_, rest, _ := strings.Cut(string(stat), ") ")
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(rest)[11:13], " "), &user, &system)
	t.check(err)
	return (user + system) * 10 * time.Millisecond
}

// memory returns a field of /proc/PID/status in MiB: VmRSS is the resident size,
// and VmHWM its peak.
func (b broker) memory(t *trial, field string) float64 {
	return procField(t, b, "status", field) / 1024
}

// anonymous returns the broker's resident memory that is not a file's, in MiB.
func (b broker) anonymous(t *trial) float64 { return b.memory(t, "RssAnon") }

func procField(t *trial, s server, file, field string) (value float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.Pid(), file))
	t.check(err)
	_, rest, _ := strings.Cut(string(text), field+":")
	_, err = fmt.Sscan(rest, &value)
	t.check(err)
	return value
}

// reads are the bytes that processes have read: by system calls, from sockets too, and from the disk itself.
type reads struct{ calls, disk float64 }

func readsOf(t *trial, servers ...server) (r reads) {
	for _, s := range servers {
		r.calls += procField(t, s, "io", "rchar")
		r.disk += procField(t, s, "io", "read_bytes")
	}
	return r
}

func (r reads) since(before reads) reads { return reads{r.calls - before.calls, r.disk - before.disk} }

// figures gives the reads in a unit of that many bytes.
func (r reads) figures(unit string, bytes int) []figure {
	return []figure{less("read by system calls, "+unit, r.calls/float64(bytes)), less("read from the disk, "+unit, r.disk/float64(bytes))}
}

// against gives the reads as multiples of the bodies of that many messages of 1 KiB.
func (r reads) against(messages int) []figure { return r.figures("times the data", messages<<10) }

// peakDuring samples a gauge while work runs, and returns its highest value.
func peakDuring(t *trial, gauge func(*trial) float64, work func()) float64 {
	done := t.background(work)
	for peak := 0.0; ; {
		select {
		case <-done:
			t.await(done)
			return max(peak, gauge(t))
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, gauge(t))
		}
	}
}
