package broker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// MissingKey is the property by which a scan names the key that a message lacks.
const MissingKey = "sluice_missing_key"

// A keyring is the keys that a host has, by id, and the names of those that it has
// used and has no longer. It never changes, so it can be used without the lock.
type keyring struct {
	byID   map[seal.ID]*seal.Key
	names  map[seal.ID]string
	absent map[seal.ID]string
}

// A missingKey is why a body cannot be opened.
type missingKey struct {
	id   seal.ID
	name string
}

func (m missingKey) Error() string {
	return fmt.Sprintf("the key with the id %s, once named %q, is not among encryption_keys; put it back under any name, and reload", m.id, m.name)
}

// open gives m its plain body, detail and derived values. With withHead, it returns m's binary form.
func (r keyring) open(m *message.Message, withHead bool) (data []byte, err error) {
	id := seal.IDOf(m.Body)
	key := r.byID[id]
	if key == nil {
		return nil, missingKey{id, r.absent[id]}
	}
	plain, l := *m, labelOf(m)
	plain.Seal = ""
	if value, _ := m.Properties.Get(message.DeadDetailProperty); value.String() == hiddenDetail {
		if detail, err := key.Open(nil, []byte(l.detail)); err == nil {
			plain.Properties = slices.Clone(m.Properties)
			plain.Properties.Set(message.DeadDetailProperty, message.String(string(detail)))
		}
	}
	if err := l.restoreDerived(&plain, key); err != nil {
		return nil, err
	}
	if withHead {
		data = plain.AppendHead(make([]byte, 0, len(m.Body)+128))
	}
	head := len(data)
	if data, err = key.Open(data, m.Body); err != nil {
		return nil, err
	}
	*m = plain
	m.Body = data[head:]
	return data, nil
}

// mayRead reports whether a connection that may read q may also see the body of a
// sealed message there, and if not, whose reader it would have to be. A flow has every
// right, so for it only the place counts. It needs no lock.
func (c *Conn) mayRead(q *line, m *message.Message, l label) (allowed bool, audience message.Destination) {
	// An owner may consult a record without being a reader, and a topic's has its descendants' messages.
	switch a := q.archive; {
	case a != nil && !c.can(access.Read, a.of):
		return false, a.of
	case a != nil && a.of.IsTopic() && !c.can(access.Read, message.Topic(m.Destination.Key)):
		return false, message.Topic(m.Destination.Key)
	case q.holdsDelayed() && !c.can(access.Read, l.home):
		return false, l.home
	case len(l.readers) == 0:
		return true, audience
	}
	return slices.ContainsFunc(l.readers, func(d message.Destination) bool {
		return d == q.destination() || c.options.Flow == "" && c.can(access.Read, d)
	}), l.readers[0]
}

// A sight is how a stored message may be shown to a connection.
type sight struct {
	Protection
	confined bool
	err      error // it cannot be shown, and nothing may overtake it
}

var errClearLink = errors.New("it is encrypted, and this link is not; give its URL the scheme sluices or rest+https")

// reveal returns a stored message as a consumer gets it, or nil. That comes with an
// error in search, unless the connection is not among the message's readers.
func (c *Conn) reveal(q *line, data []byte, search *scan) []byte {
	h, sealed := c.host, message.Sealed(data)
	search.sight = sight{}
	if !sealed && q.rules.guard.key != nil {
		search.guard = new(q.rules.guard)
	}
	if sealed {
		search.left -= len(data) >> 10
		if search.err = h.decoded.Decode(data); search.err != nil {
			return nil
		}
		l := labelOf(&h.decoded)
		search.guard, search.confined = new(h.guardOfSealed(&h.decoded)), len(l.readers) > 0
		if allowed, audience := c.mayRead(q, &h.decoded, l); !allowed {
			if !q.barred {
				h.log.Info("a consumer passes over encrypted messages, since it is no reader of where they came from",
					"queue", q.name, "user", c.options.User.Name(), "from", audience.String())
			}
			q.barred = true
			return nil
		}
		if data, search.err = h.keys.open(&h.decoded, true); search.err != nil && !q.illegible {
			h.log.Error("the next message cannot be decrypted, so the queue waits", "queue", q.name, "error", search.err)
		}
	}
	q.illegible = search.err != nil
	return data
}

// exposes reports whether handing over what has just been revealed would send it
// in clear to another hub.
func (c *Consumer) exposes(s *sight) bool { return s.Encrypted() && c.clearLink }

func (q *line) undelivered(cause error) error {
	return refuse(Locked, "the next message of %s cannot be delivered: %v", q.destination(), cause)
}

// reveal opens a message that a scan has found, or else withholds its body.
func (sc *scanner) reveal(q *line, f *Found) {
	m := &f.Message
	l := labelOf(m)
	f.Encrypted, f.label = true, l
	var err error
	if allowed, audience := sc.session.conn.mayRead(q, m, l); !allowed {
		f.barred, err = true, fmt.Errorf("it is only for the readers of %s", audience)
	} else {
		_, err = sc.keys.open(m, false)
	}
	if err == nil {
		return
	}
	if missing, ok := errors.AsType[missingKey](err); ok {
		m.Properties = append(slices.Clip(m.Properties), message.Property{Name: MissingKey, Value: message.String(missing.id.String())})
	}
	m.Body, m.Seal = nil, ""
	f.Withheld = refuse(Forbidden, "the body of message %d is encrypted, and %v", f.ID, err)
}

// protection is that of a message which a scan has found.
func (sc *scanner) protection(q *line, f *Found) Protection {
	h := sc.session.enter()
	defer sc.session.leave()
	switch {
	case f.Encrypted:
		return Protection{new(h.guardOfSealed(&f.stored))}
	case q.rules.guard.key != nil:
		return Protection{new(q.rules.guard)}
	}
	return Protection{}
}

// mayMove refuses a user who is not a message's reader the means to become one.
func (s *Session) mayMove(f *Found, to message.Destination) bool {
	if !f.barred || slices.Contains(f.label.readers, to) {
		return true
	}
	h := s.enter()
	defer s.leave()
	return h.guardAt(to).key == nil
}

// hasBlindSpots reports whether some messages of a queue that the user may read could be hidden from it.
func (c *Conn) hasBlindSpots() bool {
	sealed := c.host.encrypts() || len(c.host.keys.absent) > 0
	return len(c.chains.Out) > 0 || sealed && !c.options.User.HasEveryRight()
}

func (s *Session) hasBlindSpots() bool {
	s.enter()
	defer s.leave()
	return s.conn.hasBlindSpots()
}
