package broker

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/trail"
)

// xDeath is RabbitMQ's history of a message's deaths: newest first, one table for
// each queue and reason. A history that a client sends with a message carries on, but only
// the deaths in the hub's own annotations can make a loop.
const xDeath = "x-death"

func fieldText(table message.Value, name string) string {
	value, _ := table.Table().Get(name)
	return value.String()
}

// shownKeys returns the routing keys that a message came by, without those of BCC. A dead
// letter that has been given a key of its own keeps the header CC, but no longer goes by it.
func shownKeys(m *message.Message) []message.Value {
	keys := []message.Value{message.String(trail.Route(m).Key)}
	if annotationsOf(m).keys == nil {
		return keys
	}
	copies, _ := m.Properties.Get("CC")
	return append(keys, slices.DeleteFunc(copies.Array(), func(key message.Value) bool { return key.Kind() != message.KindString })...)
}

func recordDeath(m *message.Message, queue string, reason Reason, now time.Time) {
	cause := reasons[reason].rabbit
	annotate(m, func(n *annotations) {
		n.died = append(n.died, queue)
		if cause == reasons[Rejected].rabbit {
			n.died = nil
		}
	})
	entry := message.Properties{
		{Name: "count", Value: message.Int(1)},
		{Name: "reason", Value: message.String(cause)},
		{Name: "queue", Value: message.String(queue)},
		{Name: "time", Value: message.Time(now)},
		{Name: "exchange", Value: message.String(trail.Route(m).Exchange)},
		{Name: "routing-keys", Value: message.Array(shownKeys(m)...)},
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
		m.Properties.Set("x-"+end+"-death-exchange", message.String(trail.Route(m).Exchange))
		m.Properties.Set("x-"+end+"-death-queue", message.String(queue))
		m.Properties.Set("x-"+end+"-death-reason", message.String(cause))
	}
}

// closesLoop returns a test for the queues in which a dead letter has died since it was last
// sent or rejected. Nobody is handling it, so it would circle for ever.
func closesLoop(m *message.Message) func(*line) bool {
	died := annotationsOf(m).died
	return func(q *line) bool { return slices.Contains(died, q.name) }
}
