package broker

import (
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// Any user may make temporary destinations and prepare transactions, with no right to
// withhold. The community's guest and registered members are strangers, so there it is bounded.
const (
	maxGuestsQueues  = 10  // on a connection, since all outsiders share the name
	maxMembersQueues = 100 // on all its connections
	maxGuestsReplies = 100
)

func (c *Conn) isGuest() bool {
	return c.host.community.IsGuest(c.options.User.Name()) && !c.options.User.Admin()
}

func (c *Conn) isStranger() bool { return c.options.User.Registration() != "" || c.isGuest() }

// roomForTemporary refuses a stranger one more destination that ends with its connection.
func (c *Conn) roomForTemporary() error {
	if !c.isStranger() {
		return nil
	}
	held, limit := c.temporaries(), maxGuestsQueues
	if !c.isGuest() {
		held, limit = 0, maxMembersQueues
		for _, other := range c.host.conns {
			if other.options.User == c.options.User {
				held += other.temporaries()
			}
		}
	}
	if held >= limit {
		return refusal.New(refusal.Full, "user %q may have %d temporary destinations", c.options.User.Name(), limit)
	}
	return nil
}

func (c *Conn) temporaries() int { return max(len(c.exclusive), len(c.temporary)) }

// tether makes a queue that a stranger declares without a right end with the connection.
func (c *Conn) tether(q *Queue) error {
	if !c.isStranger() {
		return nil
	}
	if parsed, _ := policy.ParseArguments(q.Arguments); parsed.Exchange != nil {
		return refusal.New(refusal.Forbidden, "user %q may give a queue no dead-letter exchange", c.options.User.Name())
	}
	q.ExclusiveTo, q.Durable = c.id, false
	return c.roomForTemporary()
}

func (h *host) isStrangers(q *Queue) bool {
	return q.ExclusiveTo != 0 && h.conns[q.ExclusiveTo].isStranger()
}

// holdToInbox gives a stranger's queue the limits of an inbox, whatever its arguments ask.
func (h *host) holdToInbox(q *Queue) {
	limits, r := h.community.Limits(), &q.rules
	if r.MaxMessages < 0 || r.MaxMessages > limits.InboxMessages {
		r.MaxMessages = limits.InboxMessages
	}
	if r.MaxBytes < 0 || r.MaxBytes > limits.InboxBytes {
		r.MaxBytes = limits.InboxBytes
	}
}

// roomToSubscribe bounds the subscriptions that need no right: to a channel, or to a temporary topic.
func (c *Conn) roomToSubscribe(q *Queue) error {
	switch {
	case q.ExclusiveTo != 0:
		if err := c.roomForTemporary(); err != nil {
			return err
		}
	case naming.IsGenerated(q.Source.Key) && c.isStranger():
		return refusal.New(refusal.Forbidden, "user %q may have no named subscription to a temporary topic", c.options.User.Name())
	}
	return c.roomToMonitor(q.Source)
}

// mayStore is NeedToSend for a message that is to be stored. The guest only makes requests.
func (c *Conn) mayStore(d message.Destination) error {
	if naming.IsGenerated(d.Key) && c.isGuest() {
		return refusal.New(refusal.Forbidden, "user %q may only ask to register", c.options.User.Name())
	}
	return c.rights.NeedToSend(d)
}

// roomForReply also counts, for the guest, the replies that it has taken and not acknowledged.
func (c *Conn) roomForReply(q *Queue) error {
	if count, _ := q.Total(); count >= maxGuestsReplies && c.isGuest() {
		return refusal.New(refusal.Full, "%s holds %d replies; acknowledge them first", q.Destination(), count)
	}
	if q.rules.RefusesWhenFull() && c.host.isFull(q, load{messages: 1}) {
		return queueFull(q)
	}
	return nil
}
