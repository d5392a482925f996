package main

import (
	"os"
	"syscall"
	"time"
)

// failover ends the leader of a backlog in both ways, and then checks that all of it is there.
func (l load) failover(t *trial, b broker) []figure {
	l.run(t, b, "-mode", "fill")
	nodes := b.server.(trio)
	outage := func(queue string, signal os.Signal) float64 {
		nodes = nodes.withQueue(t, b, queue)
		longest := nodes.outageAfter(t, queue, signal)
		nodes.Start()
		return longest.Seconds()
	}
	killed, terminated := outage("probe-kill", syscall.SIGKILL), outage("probe-term", syscall.SIGTERM)
	b.server = nodes.awaitWhole(t)
	l.run(t, b, "-mode", "drain")
	return []figure{less("no confirm after SIGKILL, s", killed), less("no confirm after SIGTERM, s", terminated)}
}

// takeover ends the leader of a long backlog of short messages, and measures what its successor needs.
func takeover(signal os.Signal) func(*trial, broker, int) []figure {
	return func(t *trial, b broker, size int) []figure {
		exactly(size, "-size", "16").run(t, b, "-mode", "fill")
		nodes := b.server.(trio).withQueue(t, b, "probe")
		chill(t, nodes.follower, nodes.third)
		before := readsOf(t, nodes.follower, nodes.third)
		outage := nodes.outageAfter(t, "probe", signal)
		read := readsOf(t, nodes.follower, nodes.third).since(before)
		b.server = nodes.follower
		return append(read.figures("MiB", mib), less("no confirm, s", outage.Seconds()), share("kept", inspect(t, b.channel(t), "mqload").Messages, size))
	}
}

// withQueue declares a queue on the leader, and waits until all three nodes have it.
func (nodes trio) withQueue(t *trial, b broker, queue string) trio {
	b.server = nodes.awaitWhole(t)
	declare(t, b, []string{queue})
	return nodes.awaitWhole(t)
}

// outageAfter signals the leader, and returns the longest wait for a confirm on another node until
// one has been given without the leader. A leader that hands over may confirm a little longer.
func (nodes trio) outageAfter(t *trial, queue string, signal os.Signal) (longest time.Duration) {
	p := probe{addr: nodes.follower.Addr("amqp"), queue: queue}
	defer p.close()
	t.check(p.send())
	confirmed := time.Now()
	nodes.Signal(signal)
	for gone := false; ; time.Sleep(time.Millisecond) {
		gone = gone || !nodes.Running()
		if err := p.send(); err != nil {
			p.close()
			if time.Since(confirmed) > 5*time.Minute {
				t.Fatalf("no node takes over: %v", err)
			}
			continue
		}
		longest, confirmed = max(longest, time.Since(confirmed)), time.Now()
		if gone {
			return longest
		}
	}
}
