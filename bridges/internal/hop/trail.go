package hop

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/trail"
)

// maxHops ends a circle in which each round has a new destination.
const maxHops = 32

// A stop is a destination on one hub. It is spelt in letters, digits and a colon,
// which mean nothing to a selector.
type stop string

func stopAt(hub string, d message.Destination) stop {
	sum := sha256.Sum256(d.Append(nil))
	return stop(hub + ":" + hex.EncodeToString(sum[:6]))
}

// visitors is the selector for the messages that have been at s.
func (s stop) visitors() string {
	return trail.Property + " IS NOT NULL AND " + trail.Property + " LIKE '%" + string(s) + "%'"
}

// A path is the stops in a message's trail.
type path string

func pathOf(m *message.Message) path {
	value, _ := m.Properties.Get(trail.Property)
	return path(value.String())
}

func (p path) and(s stop) path { return path(strings.TrimSpace(string(p) + " " + string(s))) }

func (p path) has(s stop) bool { return strings.Contains(string(p), string(s)) }

func (p path) check() error {
	if strings.Count(string(p), " ") >= maxHops {
		return fmt.Errorf("the message has already crossed %d links between hubs, so they probably form a circle", maxHops)
	}
	return nil
}

// forward returns m as the next hub is to get it. It shares m's body.
func forward(m *message.Message, p path) *message.Message {
	next := *m
	next.Serial, next.Sender, next.Received = 0, "", time.Time{}
	// These two speak of the sender, who on the next hub is the link.
	next.UserID, next.DedupKey = "", ""
	if m.TTL.Set {
		start := m.Received
		if m.DeliverAt.After(start) {
			start = m.DeliverAt
		}
		next.TTL.Duration = max(min(m.TTL.Duration, m.TTL.Duration-time.Since(start)), time.Millisecond).Truncate(time.Millisecond)
	}
	// It has served its delay, and must not be given it again.
	next.DeliverAt = time.Time{}
	next.Properties = slices.DeleteFunc(append(make(message.Properties, 0, len(m.Properties)+1), m.Properties...), func(each message.Property) bool {
		return bridges.Schedules(each.Name) || each.Name == "x-delay"
	})
	next.Properties.Set(trail.Property, message.String(string(p)))
	return &next
}
