package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// maxAlsoKeys bounds the routing that one message can ask for under the lock.
const maxAlsoKeys = 1000

// SendAlso is Send with further routing keys on the message's exchange, as in
// AMQP's CC and BCC headers. A queue gets one copy, which shows only the message's
// own key. If any queue refuses it, none gets it.
func (s *Session) SendAlso(m *message.Message, keys []string) (routed bool, err error) {
	tx := s.Begin()
	defer tx.Rollback()
	if routed, err = tx.SendAlso(m, keys); err != nil {
		return false, err
	}
	return routed, tx.Commit()
}

// SendAlso is Session.SendAlso in a transaction. It routes at once, not at Commit.
func (tx *Tx) SendAlso(m *message.Message, keys []string) (routed bool, err error) {
	if len(keys) > maxAlsoKeys {
		return false, refuse(TooLarge, "the message has %d further routing keys, and the limit is %d", len(keys), maxAlsoKeys)
	}
	if community.Governs(m.Destination) {
		return false, refuse(Invalid, "a message for %s can have no further routing keys", m.Destination)
	}
	own := m.Clone()
	c := tx.session.conn
	tx.session.enter()
	defer tx.session.leave()
	if err := tx.grow(len(m.Body)); err != nil {
		return false, err
	}
	if err := c.prepare(own); err != nil {
		return false, err
	}
	if own.Destination.Exchange != m.Destination.Exchange {
		return false, refuse(Invalid, "a routing key that stands for %s can have no further ones", own.Destination)
	}
	for _, key := range keys {
		if key != own.Destination.Key {
			if err := c.maySendAlso(message.Destination{Exchange: own.Destination.Exchange, Key: key}); err != nil {
				return false, err
			}
		}
	}
	return tx.pass(own, c.chains.In, slices.Concat([]string{own.Destination.Key}, keys)...)
}

// maySendAlso refuses a topic with rules of its own, which a message that shows
// another topic would go past.
func (c *Conn) maySendAlso(d message.Destination) error {
	h := c.host
	switch {
	case len(d.Key) > message.MaxNameLength:
		return refuse(Invalid, "a further routing key is over %d bytes", message.MaxNameLength)
	case community.Governs(d), d.IsTopic() && reserved(d.Key) && !madeUp(d.Key):
		return refuse(Forbidden, "%s cannot be a further routing key", d)
	}
	if err := c.maySend(d); err != nil || !d.IsTopic() {
		return err
	}
	if len(h.topicChain(d)) > 0 || h.records(d) || h.guardAt(d).key != nil {
		return refuse(Invalid, "%s has steps, history or encryption, so it cannot be a further routing key; publish to it by itself", d)
	}
	return h.checkPaused(d, nil)
}

// addNamed adds to h.targets the queues of those names, each once.
func (h *host) addNamed(names []string) {
	for _, name := range names {
		if q := h.queues[name]; q != nil && q.routed != h.round {
			q.routed = h.round
			h.targets = append(h.targets, q)
		}
	}
}

func (p *passage) keysAfter(trail []message.Destination) []string {
	if len(trail) > 0 {
		return nil
	}
	return p.keys
}
