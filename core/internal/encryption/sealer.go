// Package encryption seals and opens stored messages, and keeps track of the keys that they need.
// It does not know which destinations are encrypted, or who may read them.
//
// Encryption rests on three rules. A body reaches the journal only through an admission, which seals
// it if any topic or queue on its way is encrypted; the values that steps have derived from it are sealed with it.
// A sealed body stays so wherever the hub takes the message: only steps and readers get one opened, and
// into memory of their own. A message that leaves its queue by dying or being moved is restricted: from
// then on its label lists the destinations whose readers may see the body.
package encryption

import (
	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// A Sealer is an encrypted destination and its key. The zero sealer is none.
type Sealer struct {
	Key  *seal.Key
	Name string // of the key
	Home message.Destination
}

// Seal replaces m's body and takes its derived values out, and writes to no memory that m refers to. It needs no lock.
func (s Sealer) Seal(m *message.Message, readers []message.Destination) {
	s.SealWith(annotation.DerivationOf(m), m, readers)
}

// SealWith is Seal for a caller that says which values are derived.
func (s Sealer) SealWith(d annotation.Derivation, m *message.Message, readers []message.Destination) {
	l := Label{Home: s.Home, Readers: readers}
	l.hideDerived(m, d, s.Key)
	l.hideDetail(m, s.Key)
	m.Body, m.Seal = s.Key.Seal(m.Body), l.encode()
}

// Content returns m as it is stored under the sealer. It needs no lock.
func (s Sealer) Content(m message.Message, readers []message.Destination) journal.Content {
	s.Seal(&m, readers)
	return journal.Content{Head: m.AppendHead(nil), Body: m.Body}
}

// Sealing is how a message was sealed before it was opened for steps. All that they make of it is sealed so.
type Sealing struct {
	Sealer  Sealer
	Readers []message.Destination
}

// BodySize returns the size of the body that a consumer gets.
func BodySize(m *message.Message) int {
	if m.Seal != "" {
		return len(m.Body) - seal.Overhead
	}
	return len(m.Body)
}
