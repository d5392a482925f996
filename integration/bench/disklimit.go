package main

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// besideBacklog leaves bodies queued that take a part of a limits.disk of size MiB, and passes three times that limit through another queue.
func besideBacklog(part float64) func(*trial, broker, int) []figure {
	const bodySize = 1024
	return func(t *trial, b broker, size int) []figure {
		limit := max(size, 4) * mib
		b.reconfigure(t, fmt.Sprintf("limits: {disk: %dMiB}", limit/mib))
		exactly(int(part*float64(limit)/bodySize), "-queue", "idle").run(t, b, "-mode", "fill")
		chill(t, b)
		// The window keeps what is on its way to a hundredth of the limit.
		traffic, window := 3*limit/bodySize, min(limit/bodySize/100, 1000)
		var r report
		peak := peakDuring(t, func(*trial) float64 { return folderSize(b.DataDir()) }, func() {
			r = exactly(traffic, "-window", fmt.Sprint(window)).attempt(t, b, *bound)
		})
		refusals := strings.Count(b.server.(*hubtest.Hub).Log(), "refusing senders")
		return []figure{
			share("passed", r.Received, traffic), more(rateFigure, r.Rate),
			less("times that senders were refused", float64(refusals)), less("largest data folder, times the limit", peak/float64(limit)),
		}
	}
}
