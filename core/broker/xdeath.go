package broker

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// xDeath is RabbitMQ's history of a message's deaths: newest first, one table for
// each queue and reason. A history that a client sends with a message carries on.
const xDeath = "x-death"

func fieldText(table message.Value, name string) string {
	value, _ := table.Table().Get(name)
	return value.String()
}

func recordDeath(m *message.Message, queue string, reason Reason, now time.Time) {
	cause := reasons[reason].rabbit
	entry := message.Properties{
		{Name: "count", Value: message.Int(1)},
		{Name: "reason", Value: message.String(cause)},
		{Name: "queue", Value: message.String(queue)},
		{Name: "time", Value: message.Time(now)},
		{Name: "exchange", Value: message.String(m.Destination.Exchange)},
		{Name: "routing-keys", Value: message.Array(message.String(m.Destination.Key))},
	}
	if m.TTL.Set {
		entry.Set("original-expiration", message.String(strconv.FormatInt(m.TTL.Duration.Milliseconds(), 10)))
	}
	stored, _ := m.Properties.Get(xDeath)
	history := stored.Array()
	if i := slices.IndexFunc(history, func(each message.Value) bool {
		return fieldText(each, "queue") == queue && fieldText(each, "reason") == cause
	}); i >= 0 {
		count, _ := strconv.ParseInt(fieldText(history[i], "count"), 10, 64)
		entry = history[i].Table()
		entry.Set("count", message.Int(count+1))
		history = slices.Delete(history, i, i+1)
	}
	m.Properties.Set(xDeath, message.Array(slices.Insert(history, 0, message.Table(entry))...))

	ends := []string{"last"}
	if _, before := m.Properties.Get("x-first-death-queue"); !before {
		ends = []string{"first", "last"}
	}
	for _, end := range ends {
		m.Properties.Set("x-"+end+"-death-exchange", message.String(m.Destination.Exchange))
		m.Properties.Set("x-"+end+"-death-queue", message.String(queue))
		m.Properties.Set("x-"+end+"-death-reason", message.String(cause))
	}
}

// closesLoop reports whether a dead letter has died in a queue before, and has
// not been rejected since. Nobody is handling it, so it would circle for ever.
func closesLoop(m *message.Message, queue string) bool {
	stored, _ := m.Properties.Get(xDeath)
	for _, each := range stored.Array() {
		if fieldText(each, "reason") == reasons[Rejected].rabbit {
			return false
		}
		if fieldText(each, "queue") == queue {
			return true
		}
	}
	return false
}
