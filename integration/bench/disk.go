package main

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// bareDisk measures what no broker that syncs before it confirms can beat: a loop
// that appends to a file and syncs it.
func bareDisk(t *trial, _ broker) []figure {
	const small, large = 1 << 10, 2 << 20
	// At 5,000 messages a second, the journal syncs about a thousand times.
	each := syncedAppends(t, small, scaled(2000), time.Millisecond)
	bulk := syncedAppends(t, large, scaled(300), 0)
	var total time.Duration
	for _, took := range bulk {
		total += took
	}
	slices.Sort(each)
	return []figure{
		less("1 KiB, p50, ms", each[len(each)/2].Seconds()*1000),
		less("1 KiB, p99, ms", each[len(each)*99/100].Seconds()*1000),
		more("2 MiB at a time, MiB a second", float64(len(bulk)*large>>20)/total.Seconds()),
	}
}

// syncedAppends starts a write and its sync no oftener than every, and returns how long each took.
func syncedAppends(t *trial, size, count int, every time.Duration) []time.Duration {
	file, err := os.Create(filepath.Join(t.TempDir(), "appended"))
	t.check(err)
	defer func() { t.check(file.Close()) }()
	content := make([]byte, size)
	_, _ = rand.Read(content) // it never fails
	t.check(exec.Command("sync").Run())
	times := make([]time.Duration, count)
	for i := range times {
		began := time.Now()
		_, err := file.Write(content)
		t.check(err)
		t.check(file.Sync())
		times[i] = time.Since(began)
		time.Sleep(every - times[i])
	}
	return times
}
