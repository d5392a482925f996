package main

import (
	"fmt"
	"slices"
	"time"
)

// A growth workload is given its size already scaled, so it names its own -n.

// growthMessages is the traffic of those whose size is not a number of messages.
const growthMessages = 200_000

func growthRun(t *trial, b broker, messages int, flags ...string) report {
	return exactly(messages, flags...).run(t, b)
}

func microseconds(seconds float64, count int) float64 { return seconds * 1e6 / float64(count) }

func costs(t *trial, b broker, r report) []figure {
	return []figure{less("µs a message", 1e6/r.Rate), less("CPU, µs a message", r.CPU), less(peakFigure, b.memory(t, "VmHWM"))}
}

func growBacklog(t *trial, b broker, size int) []figure {
	return exactly(size).backlog(t, b)
}

// growConnections has half of them send to one queue, one message at a time, and the other half consume from it.
func growConnections(t *trial, b broker, size int) []figure {
	half := max(size/2, 1)
	r := growthRun(t, b, scaled(growthMessages/2)/half, "-producers", fmt.Sprint(half), "-consumers", fmt.Sprint(half), "-window", "1", "-prefetch", "10")
	return append(costs(t, b, r), less("µs to connect one", microseconds(r.Setup, size)))
}

// growQueues has one producer send to each queue in turn, and one connection consume from them all.
func growQueues(t *trial, b broker, size int) []figure {
	r := growthRun(t, b, scaled(growthMessages), "-queues", fmt.Sprint(size))
	return append(costs(t, b, r), less("µs to declare and subscribe to one", microseconds(r.Setup, size)))
}

func growBindings(t *trial, b broker, size int) []figure {
	r := growthRun(t, b, scaled(growthMessages), "-bindings", fmt.Sprint(size), "-queues", "10")
	return append(costs(t, b, r), less("µs to bind one", microseconds(r.Setup, size)))
}

// growScheduled has all its messages wait for their time at once.
func growScheduled(t *trial, b broker, size int) []figure {
	delay := time.Second + time.Duration(size)*8*time.Microsecond
	return fillAndDrain(t, b, size, []string{"-delay", delay.String()}, func(fill report) {
		if fill.Seconds > delay.Seconds() {
			t.Fatalf("the first messages fell due before the last were sent; the machine is too busy")
		}
		time.Sleep(delay)
	})
}

// growGroups queues messages that each have a group of their own.
func growGroups(t *trial, b broker, size int) []figure {
	return fillAndDrain(t, b, size, []string{"-groups", fmt.Sprint(size)}, func(report) {})
}

// fillAndDrain uses short bodies, so that the figures are those of the hub's bookkeeping.
func fillAndDrain(t *trial, b broker, size int, flags []string, between func(fill report)) []figure {
	b.readJMSHeaders(t)
	flags = slices.Concat(flags, []string{"-size", "64", "-mode"})
	before := b.cpu(t)
	fill := growthRun(t, b, size, slices.Concat(flags, []string{"fill"})...)
	between(fill)
	drain := growthRun(t, b, size, slices.Concat(flags, []string{"drain"})...)
	return []figure{
		less("µs a message", microseconds(fill.Seconds+drain.Seconds, size)),
		less("CPU, µs a message", microseconds((b.cpu(t)-before).Seconds(), size)),
		less(peakFigure, b.memory(t, "VmHWM")),
	}
}

// growSelector measures a consumer that wants none of a backlog: its one pass over
// that, and then the messages that it does want.
func growSelector(t *trial, b broker, size int) []figure {
	growthRun(t, b, size, "-mode", "fill")
	r := growthRun(t, b, scaled(growthMessages), "-select", "wanted")
	return append(costs(t, b, r), less("µs to pass over one", microseconds(r.First, size)))
}
