package command

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryIsReturnedTwiceAfterEachBusyTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		// The hub is busy in its first minute, and in its third.
		allocated := func() uint64 {
			age := time.Since(start)
			return uint64((min(age, time.Minute)+min(max(age-2*time.Minute, 0), time.Minute))/time.Second) * idleBytes
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		var seconds []float64
		returnIdleMemory(ctx, allocated, func() { seconds = append(seconds, time.Since(start).Seconds()) })
		if want := []float64{65, 80, 185, 200}; !slices.Equal(seconds, want) {
			t.Errorf("it was returned after %v s, want %v", seconds, want)
		}
	})
}
