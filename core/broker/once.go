package broker

import (
	"cmp"
	"crypto/rand"

	"github.com/sluicemq/sluice/core/internal/dedup"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/refusal"
)

// Once names a send apart from its message, so that sending it again after a lost
// confirm has no effect. Unlike a DedupKey it is not delivered, and other
// senders' traffic does not push it out of a window. The zero value names nothing.
type Once struct {
	// Number is the send's place in the series that its connection has resumed.
	Number uint64
	// Key is for a sender that cannot number its sends. Each of a user's links
	// remembers its own latest keys.
	Link, Key string
}

// maxOnceName bounds the name of a series or a link, and a link's key.
const maxOnceName = 255

// check reports whether the send has been accepted before.
func (once Once) check(c *Conn) (repeat bool, err error) {
	h := c.host
	if once.Number != 0 {
		if c.series == nil {
			return false, refusal.New(refusal.Invalid, "a numbered send needs a connection that has named its series")
		}
		repeat, err = c.series.Seen(once.Number)
	}
	if once.Key != "" && !repeat && err == nil {
		switch key := dedup.KeyOnLink(c.options.User.Name(), once.Link, once.Key); {
		case len(once.Link) > maxOnceName || len(once.Key) > maxOnceName:
			err = refusal.New(refusal.Invalid, "a link's name and a key may have %d bytes each", maxOnceName)
		case !h.dedup.HasRoomFor(key):
			err = refusal.New(refusal.Full, "%d links send to vhost '%s', which is the limit", dedup.MaxLinks, h.name)
		default:
			repeat = h.dedup.SeenOnLink(key)
		}
	}
	if repeat {
		c.await(h.journal.Tail())
	}
	return repeat, err
}

// note belongs in the same atomic group as the message. durable is false if that is only in memory.
func (once Once) note(c *Conn, durable bool) {
	h := c.host
	if once.Number != 0 {
		h.dedup.NoteNumber(c.series, once.Number, durable, h.now)
	}
	if once.Key != "" {
		h.dedup.NoteOnLink(dedup.KeyOnLink(c.options.User.Name(), once.Link, once.Key), h.now)
	}
}

// resumeSeries gives c the one that its options name. A connection that still has
// it is one that its client has given up on, and ends.
func (c *Conn) resumeSeries() {
	h, user := c.host, c.options.User.Name()
	if old := h.conns[h.dedup.ConnectionOf(user, c.options.Series)]; old != nil {
		old.end(refusal.New(refusal.Unavailable, "the client has connected again"))
		h.flush()
	}
	c.series = h.dedup.Resume(user, c.options.Series, c.id)
}

// Accepted reports whether the send or commit with that number has taken effect.
// A later Reply waits until it is on disk. A number that is too old to tell is Invalid. It lets go of the
// lock until a long commit has shown all its messages, so that the client's next send cannot overtake them.
func (s *Session) Accepted(number uint64) (bool, error) {
	h := s.enter()
	defer s.leave()
	h.bulk.AwaitShown()
	return Once{Number: number}.check(s.conn)
}

// EndSeries forgets the connection's series. The client will repeat nothing.
func (s *Session) EndSeries() {
	h := s.enter()
	defer s.leave()
	if s.conn.series != nil && s.ended() == nil {
		h.dedup.End(s.conn.series)
	}
}

// identities has one row.
var identities = table.Table[string, string]{Name: "identity", Key: table.Text, Value: table.Text}

// Identity returns a random name that the virtual host keeps for life. It is on
// disk once a later Reply leaves or Sync returns.
func (s *Session) Identity() (string, error) {
	h := s.enter()
	defer s.leave()
	identity, known, err := identities.Get(h.journal, "")
	if err := cmp.Or(s.ended(), err); err != nil {
		return "", err
	}
	if !known {
		identity = rand.Text()[:16]
		identities.Set(h.journal, "", identity)
		h.topology.DefinedAt = h.journal.Tail()
	}
	s.conn.await(h.topology.DefinedAt)
	return identity, nil
}
