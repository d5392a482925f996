// Package clock holds the time of day by which a hub schedules and expires messages,
// and a wait that a context can cut short.
package clock

import (
	"context"
	"time"
)

// Now tells the time of day. Only a test program replaces it, before it starts a hub.
var Now = time.Now

// Sleep reports whether ctx has outlasted it.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
