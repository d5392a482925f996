package rewrite

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/provenance"
)

// XDeath is RabbitMQ's history of a message's deaths: newest first, one table for
// each queue and reason. A history that a client sends with a message carries on, but only
// the deaths in the hub's own annotations count when a loop is looked for.
const XDeath = "x-death"

// FieldText returns one field of an x-death table as text.
func FieldText(table message.Value, name string) string {
	value, _ := table.Table().Get(name)
	return value.String()
}

// shownKeys returns the routing keys that a message came by, without those of BCC. A dead
// letter that has been given a key of its own keeps the header CC, but no longer goes by it.
func shownKeys(m *message.Message) []message.Value {
	keys := []message.Value{message.String(provenance.Route(m).Key)}
	if annotation.Of(m).Keys == nil {
		return keys
	}
	copies, _ := m.Properties.Get("CC")
	return append(keys, slices.DeleteFunc(copies.Array(), func(key message.Value) bool { return key.Kind() != message.KindString })...)
}

// RecordDeath adds a death in a queue to x-death, and sets RabbitMQ's x-first-death and x-last-death
// headers. It is for a letter that goes through a dead-letter exchange.
func RecordDeath(m *message.Message, queue string, reason policy.Reason, now time.Time) {
	cause := foreignReasons[reason].rabbit
	annotation.Change(m, func(n *annotation.Annotations) {
		n.Died = append(n.Died, queue)
		if cause == foreignReasons[policy.Rejected].rabbit {
			n.Died = nil
		}
	})
	entry := message.Properties{
		{Name: "count", Value: message.Int(1)},
		{Name: "reason", Value: message.String(cause)},
		{Name: "queue", Value: message.String(queue)},
		{Name: "time", Value: message.Time(now)},
		{Name: "exchange", Value: message.String(provenance.Route(m).Exchange)},
		{Name: "routing-keys", Value: message.Array(shownKeys(m)...)},
	}
	if m.TTL.Set {
		entry.Set("original-expiration", message.String(strconv.FormatInt(m.TTL.Duration.Milliseconds(), 10)))
	}
	stored, _ := m.Properties.Get(XDeath)
	deaths := stored.Array()
	if i := slices.IndexFunc(deaths, func(each message.Value) bool {
		return FieldText(each, "queue") == queue && FieldText(each, "reason") == cause
	}); i >= 0 {
		count, _ := strconv.ParseInt(FieldText(deaths[i], "count"), 10, 64)
		entry = deaths[i].Table()
		entry.Set("count", message.Int(count+1))
		deaths = slices.Delete(deaths, i, i+1)
	}
	m.Properties.Set(XDeath, message.Array(slices.Insert(deaths, 0, message.Table(entry))...))

	ends := []string{"last"}
	if _, before := m.Properties.Get("x-first-death-queue"); !before {
		ends = []string{"first", "last"}
	}
	for _, end := range ends {
		m.Properties.Set("x-"+end+"-death-exchange", message.String(provenance.Route(m).Exchange))
		m.Properties.Set("x-"+end+"-death-queue", message.String(queue))
		m.Properties.Set("x-"+end+"-death-reason", message.String(cause))
	}
}
