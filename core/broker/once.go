package broker

import (
	"crypto/rand"
	"time"

	"github.com/sluicemq/sluice/core/refusal"
)

// Once names a send apart from its message, so that sending it again after a lost
// confirm has no effect. Unlike a DedupKey it is not delivered, and other
// senders' traffic does not push it out of a window. The zero value names nothing.
type Once struct {
	// Number is the send's place in the series that its connection has resumed.
	Number uint64
	// Key is for a sender that cannot number its sends. Each of a user's Steps
	// remembers its own latest keys.
	Link, Key string
}

// maxOnceName bounds the name of a series or a link, and a link's key.
const maxOnceName = 255

// check reports whether the send has been accepted before.
func (once Once) check(c *Conn) (repeat bool, err error) {
	switch {
	case once.Number != 0 && c.series == nil:
		return false, refusal.New(refusal.Invalid, "a numbered send needs a connection that has named its series")
	case once.Number != 0 && c.series.forgot(once.Number):
		return false, refusal.New(refusal.Invalid, "number %d is more than %d below the series' highest, %d, so the hub cannot tell whether it has accepted it before",
			once.Number, seriesWindow, c.series.high)
	case once.Number != 0 && c.series.has(once.Number):
		repeat = true
	case once.Key != "":
		repeat, err = c.host.links.has(c, once)
	}
	if repeat {
		c.await(c.host.journal.Tail())
	}
	return repeat, err
}

// note belongs in the same atomic group as the message. durable is false if that is only in memory.
func (once Once) note(c *Conn, durable bool) {
	if once.Number != 0 {
		c.noteNumber(once.Number, durable)
	}
	if once.Key != "" {
		c.host.links.note(c, once)
	}
}

// Identity returns a random name that the virtual host keeps for life. It is on
// disk once a later Reply leaves or Sync returns.
func (s *Session) Identity() (string, error) {
	h := s.enter()
	defer s.leave()
	if err := s.ended(); err != nil {
		return "", err
	}
	identity, known := h.journal.Get(identityTable, "")
	if !known {
		identity = rand.Text()[:16]
		h.journal.Set(identityTable, "", identity)
		h.definedAt = h.journal.Tail()
	}
	s.conn.await(h.definedAt)
	return identity, nil
}

// ownName keeps one user's series and links apart from another's.
func (c *Conn) ownName(name string) string { return c.options.User.Name() + "\x00" + name }

func (h *host) secondsAgo(d time.Duration) int64 { return h.now.Add(-d).Unix() }
