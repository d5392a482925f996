package broker

import (
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// maxHead bounds a message's encoded headers and properties. It is above what a
// frame's 64 KiB of headers can come to.
const maxHead = 256 << 10

// Send accepts a message for m.Destination, and reports whether any queue was
// there for it. It sets the hub's fields in m. It blocks only while the disk is
// behind, which includes writing a large body.
func (s *Session) Send(m *message.Message) (routed bool, err error) { return s.SendOnce(m, Once{}) }

// SendOnce is Send, but does nothing if a send of that name has been accepted.
func (s *Session) SendOnce(m *message.Message, once Once) (routed bool, err error) {
	if community.Governs(m.Destination) {
		return s.sendToCommunity(m, once)
	}
	return s.send(m, once, nil)
}

// A Parcel is where a listener gathers a body that arrives in parts.
type Parcel = journal.Parcel

// SendParcel is Send for a body that lies in from, unless that is nil. The hub may
// keep the parcel's memory and leave it empty; m.Body can still be read then.
func (s *Session) SendParcel(m *message.Message, from *Parcel) (routed bool, err error) {
	if community.Governs(m.Destination) {
		return s.sendToCommunity(m, Once{})
	}
	return s.send(m, Once{}, from)
}

func (s *Session) send(m *message.Message, once Once, from *Parcel) (routed bool, err error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	if err := s.ended(); err != nil {
		return false, err
	}
	if repeat, err := once.check(c); repeat || err != nil {
		return repeat, err
	}
	if err := c.admit(len(m.Body)); err != nil {
		return false, err
	}
	if err := c.prepare(m); err != nil {
		return false, err
	}
	targets := c.routeSlowly(m)
	defer c.forgetVerdicts(m)
	if err := s.ended(); err != nil {
		return false, err
	}
	if c.meetsSteps(m.Destination, targets) && !h.repeated(m) {
		return s.sendThroughSteps(m, once)
	}
	h.head = m.AppendHead(h.head[:0])
	content := journal.Content{Head: h.head, Body: m.Body, Parcel: from}
	if err := h.checkHead(m, content.Head); err != nil {
		return false, err
	}
	if h.journal.Large(&content) {
		h.head = nil // others use the scratch space while the lock is let go
		defer h.journal.Unstage(&content)
		if err := s.stage(m, &content); err != nil {
			return false, err
		}
		if targets = h.route(m, c); c.meetsSteps(m.Destination, targets) && !h.repeated(m) {
			return s.sendThroughSteps(m, once) // they were configured meanwhile
		}
	}
	// Again, since the lock may have been let go.
	if repeat, err := once.check(c); err != nil {
		return false, err
	} else if repeat || h.repeated(m) {
		c.await(h.journal.Tail())
		return true, nil
	}
	if err := h.checkPaused(m.Destination, targets); err != nil {
		return false, err
	}
	if err := h.checkRoom(m, targets, false); err != nil {
		return false, err
	}
	h.journal.Begin()
	defer h.journal.End()
	h.history.sending.conn = c
	if err = h.accept(m, &content, targets); err == nil && (len(targets) > 0 || h.records(m.Destination)) {
		once.note(c, m)
	}
	h.history.sending.conn = nil
	if m.Persistence != message.Transient {
		c.noteStreaming()
	}
	return len(targets) > 0 || h.retains(m.Destination), err
}

func (c *Conn) noteStreaming() {
	j := c.host.journal
	if c.sent > j.Synced() {
		j.Streaming()
	}
	c.sent = j.Tail()
}

func (s *Session) stage(m *message.Message, content *journal.Content) error {
	h := s.conn.host
	if err := h.stage(m, content); err != nil {
		return h.unavailable(err)
	}
	h.now = h.broker.options.Now()
	return s.ended()
}

// prepare checks a message, makes its queue if this is the first use, and stamps it.
func (c *Conn) prepare(m *message.Message) error {
	h, user := c.host, c.options.User.Name()
	if limit := h.broker.limits.Load().MaxMessageSize; int64(len(m.Body)) > limit {
		return refuse(TooLarge, "the message has %d bytes, and limits.max_message_size is %s", len(m.Body), humanize.IBytes(uint64(limit)))
	}
	if m.UserID != "" && m.UserID != user && !c.options.Internal {
		return refuse(Invalid, "user_id property set to '%s' but authenticated user was '%s'", m.UserID, user)
	}
	if len(m.Destination.Key) > message.MaxNameLength {
		return refuse(Invalid, "the routing key is over %d bytes", message.MaxNameLength)
	}
	// An AMQP server answers a STOMP request by using its reply-to as the key.
	if d := m.Destination; d.IsQueue() && strings.HasPrefix(d.Key, "/") && h.queues[d.Key] == nil && c.options.Declares {
		if named, err := message.ParseDestination(d.Key); err == nil {
			m.Destination = named
		}
	}
	m.Sender, m.Received, m.Seal = user, h.now, ""
	governed := community.Governs(m.Destination)
	if governed {
		if err := c.preparePost(m); err != nil {
			return err
		}
	} else if err := c.mayStore(m.Destination); err != nil {
		return c.undeliverable(m, NotWritable, err)
	}
	switch d := m.Destination; {
	case governed && d.IsTopic():
	case d.IsTopic() && reserved(d.Key) && !madeUp(d.Key) && !c.options.Internal:
		return refuse(Forbidden, "%s is reserved, as are all names that start with %s", d, message.ReservedPrefix)
	case !d.IsQueue():
		x := h.exchanges[d.Exchange]
		if x == nil {
			return c.undeliverable(m, DestinationDeleted, h.noExchange(d.Exchange))
		}
		if x.internal {
			return refuse(Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", x.name, h.name)
		}
		if ms, ok := integerProperty(m, "x-delay"); ok && x.delayed && ms > 0 {
			m.DeliverAt = h.now.Add(span(ms))
		}
	case h.queues[d.Key] != nil:
	case c.options.Declares || madeUp(d.Key):
		// Dropped and confirmed, as is a reply whose caller has gone.
		_ = c.undeliverable(m, DestinationDeleted, h.noQueue(d.Key))
	default:
		if err := c.create(d.Key); err != nil {
			return c.undeliverable(m, DestinationDeleted, err)
		}
	}
	c.noteSend(m.Destination)
	m.Serial = h.journal.NextID()
	return h.readSchedule(m)
}

// checkHead refuses what could be stored but not read back.
func (h *host) checkHead(m *message.Message, head []byte) error {
	if len(head) > maxHead {
		return refuse(TooLarge, "the message's headers and properties have %d bytes, and the limit is %d", len(head), maxHead)
	}
	for i := range m.Properties {
		if m.Properties[i].Value.Kind() >= message.KindArray {
			if h.decoded.Decode(head) != nil {
				return refuse(Invalid, "a property nests more than %d deep", message.MaxDepth)
			}
			break
		}
	}
	return nil
}
