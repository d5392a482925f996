package main

import (
	"math/rand/v2"
	"time"
)

var started = time.Now()

// drawn returns a random number that depends on n alone, so a consumer can tell what a producer drew.
func drawn(n int) uint64 { return rand.NewPCG(uint64(n), uint64(n)).Uint64() }

func holdsBack() bool { return *delay > 0 || *ttl > 0 }

// holdOf returns how long the broker is to hold back the nth message of all, if it is sent now.
func holdOf(n int) time.Duration {
	hold := *delay + *ttl
	if *jitter > 0 {
		hold += time.Duration(drawn(n) % uint64(*jitter))
	}
	if *together {
		hold = max(hold-time.Since(started), 0)
	}
	return hold.Truncate(time.Millisecond)
}

func priorityOf(n int) int {
	if *priorities == 0 {
		return 0
	}
	return int(drawn(n) % uint64(*priorities))
}
