// Package clock holds the time of day by which a hub schedules and expires messages.
package clock

import "time"

// Now tells the time of day. Only a test program replaces it, before it starts a hub.
var Now = time.Now
