package broker

import (
	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// A store has entries in the journal. It is a queue, or a log of history.
type store interface {
	ID() uint64
	Destination() message.Destination
	Entries() *queue.Queue

	// name orders it among the others.
	name() string
	// syncPosition is what the journal has to have synced before an entry is shown.
	syncPosition() journal.Position
	// protection is that of an entry that is not sealed.
	protection() Protection
	// bodyReaders returns the destinations on which a reader needs a right, beside the store itself, to see a sealed body.
	bodyReaders(m *message.Message, l encryption.Label) []message.Destination
	// describe adds to what a search has found.
	describe(sc *scanner, f *Found)
}

// storeOf returns the queue or log that has that id in the journal, or nil.
func (h *host) storeOf(id uint64) store {
	if q := h.byID[id]; q != nil {
		return q
	}
	if l := h.history.ByID(id); l != nil {
		return logStore{l}
	}
	return nil
}

func (h *host) allStores(yield func(store) bool) {
	for _, q := range h.byID {
		if !yield(q) {
			return
		}
	}
	for l := range h.history.All() {
		if !yield(logStore{l}) {
			return
		}
	}
}

func (q *Queue) name() string                   { return q.Name }
func (q *Queue) syncPosition() journal.Position { return max(q.lastPut, q.barrier) }

func (q *Queue) protection() Protection {
	if q.sealer.Key == nil {
		return Protection{}
	}
	return Protection{new(q.sealer)}
}

func (q *Queue) bodyReaders(_ *message.Message, l encryption.Label) []message.Destination {
	if q.HoldsDelayed() {
		return []message.Destination{l.Home}
	}
	return nil
}

// A logStore is a log of history as a store.
type logStore struct{ *history.Log }

func (l logStore) name() string                   { return l.Name() }
func (l logStore) syncPosition() journal.Position { return l.AddedAt }
func (l logStore) protection() Protection         { return Protection{} }
func (l logStore) describe(_ *scanner, f *Found)  { f.State = "visible" }

// An owner may search a log without being a reader, and a topic's has its descendants' messages.
func (l logStore) bodyReaders(m *message.Message, _ encryption.Label) []message.Destination {
	if l.Of.IsTopic() {
		return []message.Destination{l.Of, message.Topic(m.Destination.Key)}
	}
	return []message.Destination{l.Of}
}
