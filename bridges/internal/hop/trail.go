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
)

const (
	// trailProperty lists the stops that a message has left, with spaces between.
	trailProperty = "sluice_hops"
	// maxHops ends a circle in which each round has a new destination.
	maxHops = 32
)

// A stop is a destination on one hub. It is spelt in letters, digits and a colon,
// which mean nothing to a selector.
type stop string

func stopAt(hub string, d message.Destination) stop {
	sum := sha256.Sum256(d.Append(nil))
	return stop(hub + ":" + hex.EncodeToString(sum[:6]))
}

// visitors is the selector for the messages that have been at s.
func (s stop) visitors() string {
	return trailProperty + " IS NOT NULL AND " + trailProperty + " LIKE '%" + string(s) + "%'"
}

// A trail is a message's trailProperty.
type trail string

func trailOf(m *message.Message) trail {
	value, _ := m.Properties.Get(trailProperty)
	return trail(value.String())
}

func (t trail) and(s stop) trail { return trail(strings.TrimSpace(string(t) + " " + string(s))) }

func (t trail) has(s stop) bool { return strings.Contains(string(t), string(s)) }

func (t trail) check() error {
	if strings.Count(string(t), " ") >= maxHops {
		return fmt.Errorf("the message has already crossed %d links between hubs, so they probably form a circle", maxHops)
	}
	return nil
}

// forward returns m as the next hub is to get it. It shares m's body.
func forward(m *message.Message, t trail) *message.Message {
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
	next.Properties = slices.DeleteFunc(append(make(message.Properties, 0, len(m.Properties)+1), m.Properties...), func(p message.Property) bool {
		return bridges.Schedules(p.Name) || p.Name == "x-delay"
	})
	next.Properties.Set(trailProperty, message.String(string(t)))
	return &next
}
