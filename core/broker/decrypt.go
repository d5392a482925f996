package broker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// MissingKey is the property by which a scan names the key that a message lacks.
const MissingKey = "sluice_missing_key"

// mayRead reports whether a connection that may read a store may also see the body of a
// sealed message there, and if not, whose reader it would have to be. A flow has every
// right, so for it only the place counts. It needs no lock.
func (c *Conn) mayRead(from store, m *message.Message, l encryption.Label) (allowed bool, audience message.Destination) {
	for _, d := range from.bodyReaders(m, l) {
		if !c.rights.Can(access.Read, d) {
			return false, d
		}
	}
	if len(l.Readers) == 0 {
		return true, audience
	}
	return slices.ContainsFunc(l.Readers, func(d message.Destination) bool {
		return d == from.Destination() || c.options.Flow == "" && c.rights.Can(access.Read, d)
	}), l.Readers[0]
}

// A visibility is how a stored message may be shown to a connection.
type visibility struct {
	Protection
	restricted bool
	audience   message.Destination // whose reader the connection would have to be, if it is none
	err        error               // it cannot be shown, and nothing may overtake it
}

var errClearLink = errors.New("it is encrypted, and this link is not; give its URL the scheme sluices or rest+https")

// decryptFor returns a stored message as a consumer gets it, or nil. That comes with an
// error in search, unless the connection is not among the message's readers.
func (c *Conn) decryptFor(from store, data []byte, search *messageSearch) []byte {
	if !message.Sealed(data) {
		search.visibility = visibility{Protection: from.protection()}
		return data
	}
	h := c.host
	search.left -= len(data) >> 10
	search.visibility = visibility{err: h.decoded.Decode(data)}
	if search.err != nil {
		return nil
	}
	l := encryption.LabelOf(&h.decoded)
	search.sealer, search.restricted = new(h.keys.SealerOf(&h.decoded)), len(l.Readers) > 0
	if allowed, audience := c.mayRead(from, &h.decoded, l); !allowed {
		search.audience = audience
		return nil
	}
	data, search.err = h.keys.Open(&h.decoded, true)
	return data
}

// decryptEntry is decryptFor for a queue, which remembers what could not be shown.
func (c *Conn) decryptEntry(q *Queue, data []byte, search *messageSearch) []byte {
	if q.sealer.Key == nil && !message.Sealed(data) { // nearly always, and worth a few percent
		search.visibility, q.undecryptable = visibility{}, false
		return data
	}
	h := c.host
	data = c.decryptFor(q, data, search)
	switch {
	case search.err != nil && !q.undecryptable:
		h.log.Error("the next message cannot be decrypted, so the queue waits", "queue", q.Name, "error", search.err)
	case search.err == nil && data == nil && !h.skippedIn[q]:
		h.log.Info("a consumer passes over encrypted messages, since it is no reader of where they came from",
			"queue", q.Name, "user", c.options.User.Name(), "from", search.audience.String())
		h.skippedIn[q] = true
	}
	q.undecryptable = search.err != nil
	return data
}

// exposes reports whether delivering a message would send an encrypted body to another hub over a link without TLS.
func (c *Consumer) exposes(s *visibility) bool { return s.Encrypted() && c.clearLink }

func (q *Queue) undelivered(cause error) error {
	return refusal.New(refusal.Locked, "the next message of %s cannot be delivered: %v", q.Destination(), cause)
}

// decrypt opens a message that a scan has found, or else withholds its body.
func (sc *scanner) decrypt(q store, f *Found) {
	m := &f.Message
	l := encryption.LabelOf(m)
	f.Encrypted, f.label = true, l
	var err error
	if allowed, audience := sc.session.conn.mayRead(q, m, l); !allowed {
		f.notReader, err = true, fmt.Errorf("it is only for the readers of %s", audience)
	} else {
		_, err = sc.keys.Open(m, false)
	}
	if err == nil {
		return
	}
	if missing, ok := errors.AsType[encryption.MissingKey](err); ok {
		m.Properties = append(slices.Clip(m.Properties), message.Property{Name: MissingKey, Value: message.String(missing.ID.String())})
	}
	m.Body, m.Seal = nil, ""
	f.Withheld = refusal.New(refusal.Forbidden, "the body of message %d is encrypted, and %v", f.ID, err)
}

// protection returns the Protection of a message that a scan has found. It takes the lock.
func (sc *scanner) protection(from store, f *Found) Protection {
	h := sc.session.enter()
	defer sc.session.leave()
	if f.Encrypted {
		return Protection{new(h.keys.SealerOf(&f.stored))}
	}
	return from.protection()
}

// mayMove refuses to move a message that the user may not read to an encrypted destination, where the user could.
func (s *Session) mayMove(f *Found, to message.Destination) bool {
	if !f.notReader || slices.Contains(f.label.Readers, to) {
		return true
	}
	h := s.enter()
	defer s.leave()
	return h.sealerAt(to).Key == nil
}

// mayMissMessages reports whether some messages of a queue that the user may read could be hidden from it.
func (c *Conn) mayMissMessages() bool {
	sealed := c.host.keys.Any() || c.host.keys.AnyAbsent()
	return len(c.chains.Out) > 0 || sealed && !c.options.User.HasEveryRight()
}

func (s *Session) mayMissMessages() bool {
	s.enter()
	defer s.leave()
	return s.conn.mayMissMessages()
}
