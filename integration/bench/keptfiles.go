package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// keptFiles has a flow take a folder and keep its files, and then measures the hub when idle, and as single files arrive.
func keptFiles(t *trial, b broker, size int) []figure {
	const arrivals, idleTime = 20, 20 * time.Second
	hub, dir := b.server.(*hubtest.Hub), t.TempDir()
	add := func(n int) { t.check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%08d.csv", n)), nil, 0o600)) }
	for n := range size {
		add(n)
	}
	b.reconfigure(t, fmt.Sprintf("flows: {files: {to: /queue/files, from: {url: %q, settle: 100ms}}}", "file://"+dir))
	awaitStored := func(files int) {
		var status struct{ Flows []flow.Status }
		hub.Await("the files", func() bool {
			time.Sleep(500 * time.Millisecond) // seldom, so that asking costs the hub little
			t.check(json.Unmarshal([]byte(hub.CLI("status", "--json")), &status))
			return status.Flows[0].Messages >= uint64(files)
		})
	}
	awaitStored(size)
	time.Sleep(6 * time.Second) // for one more period

	before := b.cpu(t)
	time.Sleep(idleTime)
	idle := b.cpu(t) - before

	before = b.cpu(t)
	for n := range arrivals {
		add(size + n)
		awaitStored(size + n + 1)
	}
	return []figure{
		less("CPU, ms a new file", (b.cpu(t)-before).Seconds()*1000/arrivals),
		less("idle, % of a core", 100*idle.Seconds()/idleTime.Seconds()),
		less(peakFigure, b.memory(t, "VmHWM")),
	}
}
