package hublink

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/provenance"
)

// forward returns m as the next hub is to get it. It shares m's body.
func forward(m *message.Message, p provenance.Path) *message.Message {
	next := *m
	next.Serial, next.Sender, next.Received = 0, "", time.Time{}
	provenance.DropSource(&next)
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
		return bridges.IsScheduleProperty(each.Name) || each.Name == "x-delay"
	})
	next.Properties.Set(provenance.Property, message.String(string(p)))
	return &next
}
