// Package store says what queues and logs have in common, for the packages that read either.
package store

import (
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// A Store has entries in the journal. It is a queue, or a log of history. Its methods need the virtual host's lock.
type Store interface {
	// ID returns its number in the journal.
	ID() uint64
	Destination() message.Destination
	Entries() *queue.Queue
	// IsLog reports whether readers take nothing from it, as with a record or a stream. An entry's Due is then when it was added.
	IsLog() bool
	// SyncPosition is what the journal has to have synced before an entry is shown.
	SyncPosition() journal.Position
	// Sealer returns the one that protects even its entries that are stored in clear, or none.
	Sealer() encryption.Sealer
	// BodyReaders returns the destinations on which a reader needs a right, beside the store itself, to see a sealed body.
	BodyReaders(m *message.Message, l encryption.Label) []message.Destination
}
