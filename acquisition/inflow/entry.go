package inflow

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
)

// maxDetail bounds the text of a dead letter's cause, which may quote the item.
const maxDetail = 1 << 10

// An entry is what one item writes.
type entry struct {
	key, name string
	messages  []*message.Message
	keys      map[string][]byte // nil deletes
	onStored  func()
	bytes     int
	// needsSubscriber says that the far end lets go of the item once it is stored, and onlyCopy that it has done so already.
	needsSubscriber, onlyCopy bool
	// mayBeHeld says that it can stay at the far end if steps fail, and listed that a Take will then offer it again.
	mayBeHeld, listed bool
	// held is set on a listed entry that is left there, and tried on any whose steps have run.
	held, tried bool

	deadReason broker.Reason // not zero if the messages are dead letters
	detail     string
	stripped   bool
	// stepDeadLetters explains each of the messages that steps have made a dead letter of.
	stepDeadLetters []string
}

// markDead makes the entry's messages dead letters.
func (e *entry) markDead(reason broker.Reason, why error, secrets flow.Secrets) {
	e.deadReason, e.detail = reason, why.Error()
	if e.name != "" {
		e.detail = e.name + ": " + e.detail
	}
	e.detail = secrets.Redact(e.detail)
	e.detail = strings.ToValidUTF8(e.detail[:min(len(e.detail), maxDetail)], "")
	for _, m := range e.messages {
		m.Persistence = message.Persistent
	}
}

// stripHeaders keeps the bodies of messages whose headers are too much even for a dead letter.
func (e *entry) stripHeaders() {
	const most, longest = 64, 1 << 10
	e.stripped = true
	for i, m := range e.messages {
		kept := slices.DeleteFunc(m.Properties, func(p message.Property) bool {
			return p.Value.Kind() >= message.KindArray || len(p.Name)+len(p.Value.String()) > longest
		})
		e.messages[i] = &message.Message{Destination: m.Destination, Properties: kept[:min(len(kept), most)], Body: m.Body}
	}
}

type totals struct{ items, messages, bytes int }

func (t *totals) add(e entry, sign int) {
	t.items += sign
	t.messages += sign * len(e.messages)
	t.bytes += sign * e.bytes
}
