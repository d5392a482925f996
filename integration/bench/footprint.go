package main

import "time"

const peakFigure = "peak resident size, MiB"

// backlog fills a queue, restarts the broker and drains the queue.
func (l load) backlog(t *trial, b broker) []figure {
	fill := l.run(t, b, "-mode", "fill")
	peak := b.memory(t, "VmHWM")
	b.Stop()
	start := time.Now()
	b.Start()
	restart := time.Since(start)
	drain := l.run(t, b, "-mode", "drain")
	return []figure{
		less(peakFigure, max(peak, b.memory(t, "VmHWM"))),
		less("restart, s", restart.Seconds()),
		more("fill, messages a second", fill.Rate),
		more("drain, messages a second", drain.Rate),
		less("fill, CPU µs a message", fill.CPU),
		less("drain, CPU µs a message", drain.CPU),
	}
}

// idle measures a broker that no client has used, a second after it became ready.
func idle(t *trial, b broker) []figure {
	time.Sleep(time.Second)
	return []figure{less("start-up, s", b.startup.Seconds()), less("resident size, MiB", b.memory(t, "VmRSS"))}
}
