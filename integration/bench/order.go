package main

import (
	"fmt"
	"time"
)

// coldDrain runs the loads one after another, which together are to receive that many messages.
func coldDrain(t *trial, b broker, messages int, loads ...load) []figure {
	chill(t, b)
	before, received, seconds := readsOf(t, b), 0, 0.0
	for _, l := range loads {
		left := *bound - time.Duration(seconds*float64(time.Second))
		r := l.within(t, b, left, "-mode", "drain")
		received, seconds = received+r.Received, seconds+r.Seconds
		if r.TimedOut {
			break
		}
	}
	return append([]figure{share("arrived", received, messages), less("drain, s", seconds)}, readsOf(t, b).since(before).against(messages)...)
}

// fewQueues deals messages over many queues, and drains a few of those, one at a time.
func fewQueues(t *trial, b broker, size int) []figure {
	const queues, drained = 500, 20
	each := max(size/queues, 1)
	exactly(each*queues, "-queues", fmt.Sprint(queues)).run(t, b, "-mode", "fill")
	var loads []load
	for i := range drained {
		loads = append(loads, exactly(each*queues, "-queues", fmt.Sprint(queues), "-only", fmt.Sprint(i*queues/drained)))
	}
	return coldDrain(t, b, each*drained, loads...)
}

func priorities(t *trial, b broker, size int) []figure {
	l := exactly(size, "-priorities", "10")
	l.run(t, b, "-mode", "fill")
	return coldDrain(t, b, size, l)
}
