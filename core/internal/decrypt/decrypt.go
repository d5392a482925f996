// Package decrypt opens stored messages on their way out, for those who may read them.
// Package encryption has the rules.
package decrypt

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/rights"
	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/message"
)

// A Reader is a connection that may read a store.
type Reader struct {
	User   string
	Rights *rights.Checker
	// Flow is set for one of the hub's flows, which has every right. For it only the place counts.
	Flow bool
}

// MayRead reports whether the reader may also see the body of a sealed message in that store,
// and if not, whose reader it would have to be. It needs no lock.
func (r *Reader) MayRead(from store.Store, m *message.Message, l encryption.Label) (allowed bool, audience message.Destination) {
	for _, d := range from.BodyReaders(m, l) {
		if !r.Rights.Can(access.Read, d) {
			return false, d
		}
	}
	if len(l.Readers) == 0 {
		return true, audience
	}
	return slices.ContainsFunc(l.Readers, func(d message.Destination) bool {
		return d == from.Destination() || !r.Flow && r.Rights.Can(access.Read, d)
	}), l.Readers[0]
}

// A Visibility is how a stored message may be shown to a reader.
type Visibility struct {
	// Sealer is set if the message is stored encrypted, or its queue is encrypted now.
	Sealer *encryption.Sealer
	// Restricted is set if the message names its readers.
	Restricted bool
	// Err is why it cannot be shown. Nothing may overtake it.
	Err error

	audience message.Destination // whose reader the connection would have to be, if it is none
}

// A Decrypter serves the consumers of one virtual host. Its methods need that host's lock.
type Decrypter struct {
	keys    *encryption.Keys
	log     *slog.Logger
	decoded message.Message
	// skippedIn has the queues in which a consumer has passed over a message that it may not read.
	skippedIn map[store.Store]bool
	// stuck has those whose next message cannot be decrypted.
	stuck map[store.Store]bool
}

// New returns the Decrypter of a virtual host.
func New(keys *encryption.Keys, log *slog.Logger) Decrypter {
	return Decrypter{keys: keys, log: log, skippedIn: map[store.Store]bool{}, stuck: map[store.Store]bool{}}
}

// Open returns a stored message as a consumer gets it, or nil. That comes with an
// error, unless r is not among the message's readers.
func (d *Decrypter) Open(r *Reader, from store.Store, data []byte) (_ []byte, v Visibility) {
	if !message.Sealed(data) {
		if sealer := from.Sealer(); sealer.Key != nil {
			v.Sealer = new(sealer)
		}
		return data, v
	}
	v.Err = d.decoded.Decode(data)
	if v.Err != nil {
		return nil, v
	}
	l := encryption.LabelOf(&d.decoded)
	v.Sealer, v.Restricted = new(d.keys.SealerOf(&d.decoded)), len(l.Readers) > 0
	if allowed, audience := r.MayRead(from, &d.decoded, l); !allowed {
		v.audience = audience
		return nil, v
	}
	data, v.Err = d.keys.Open(&d.decoded, true)
	return data, v
}

// OpenNext is Open for the next message of a queue. It remembers what could not be shown, and logs that once.
func (d *Decrypter) OpenNext(r *Reader, q store.Store, data []byte) ([]byte, Visibility) {
	data, v := d.Open(r, q, data)
	switch {
	case v.Err != nil && !d.stuck[q]:
		d.log.Error("the next message cannot be decrypted, so the queue waits", "queue", q.Destination().Key, "error", v.Err)
		d.stuck[q] = true
	case v.Err == nil && data == nil && !d.skippedIn[q]:
		d.log.Info("a consumer passes over encrypted messages, since it is no reader of where they came from",
			"queue", q.Destination().Key, "user", r.User, "from", v.audience.String())
		d.skippedIn[q] = true
	}
	if v.Err == nil {
		delete(d.stuck, q)
	}
	return data, v
}

// AnyStuck reports whether any queue waits for a key.
func (d *Decrypter) AnyStuck() bool { return len(d.stuck) > 0 }

// IsStuck reports whether a queue's next message could not be decrypted.
func (d *Decrypter) IsStuck(q store.Store) bool { return d.stuck[q] }

// TakeSkipped returns and forgets the queues in which a consumer has passed over a message.
func (d *Decrypter) TakeSkipped() []store.Store {
	queues := slices.Collect(maps.Keys(d.skippedIn))
	clear(d.skippedIn)
	return queues
}

// Forget is for a queue that has been deleted.
func (d *Decrypter) Forget(q store.Store) {
	delete(d.skippedIn, q)
	delete(d.stuck, q)
}
