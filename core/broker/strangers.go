package broker

import "github.com/sluicemq/sluice/core/message"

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
		for other := range c.host.conns {
			if other.options.User == c.options.User {
				held += other.temporaries()
			}
		}
	}
	if held >= limit {
		return refuse(Full, "user %q may have %d temporary destinations", c.options.User.Name(), limit)
	}
	return nil
}

func (c *Conn) temporaries() int { return max(len(c.exclusive), len(c.temporary)) }

// tether makes a queue that a stranger declares without a right end with the connection.
func (c *Conn) tether(q *line) error {
	if !c.isStranger() {
		return nil
	}
	if parsed, _ := parseArguments(q.arguments); parsed.exchange != nil {
		return refuse(Forbidden, "user %q may give a queue no dead-letter exchange", c.options.User.Name())
	}
	q.owner, q.durable = c, false
	return c.roomForTemporary()
}

func (q *line) isStrangers() bool { return q.owner != nil && q.owner.isStranger() }

// holdToInbox gives a stranger's queue the limits of an inbox, whatever its arguments ask.
func (h *host) holdToInbox(q *line) {
	limits, r := h.community.Limits(), &q.rules
	if r.maxMessages < 0 || r.maxMessages > limits.InboxMessages {
		r.maxMessages = limits.InboxMessages
	}
	if r.maxBytes < 0 || r.maxBytes > limits.InboxBytes {
		r.maxBytes = limits.InboxBytes
	}
}

// roomToSubscribe bounds the subscriptions that need no right: to a channel, or to a temporary topic.
func (c *Conn) roomToSubscribe(q *line) error {
	switch {
	case q.owner != nil:
		if err := c.roomForTemporary(); err != nil {
			return err
		}
	case madeUp(q.source.Key) && c.isStranger():
		return refuse(Forbidden, "user %q may have no named subscription to a temporary topic", c.options.User.Name())
	}
	return c.roomToMonitor(q.source)
}

// mayStore is maySend for a message that is to be stored. The guest only makes requests.
func (c *Conn) mayStore(d message.Destination) error {
	if madeUp(d.Key) && c.isGuest() {
		return refuse(Forbidden, "user %q may only ask to register", c.options.User.Name())
	}
	return c.maySend(d)
}

// roomForReply also counts, for the guest, the replies that it has taken and not acknowledged.
func (c *Conn) roomForReply(q *line) error {
	if count, _ := q.Total(); count >= maxGuestsReplies && c.isGuest() {
		return refuse(Full, "%s holds %d replies; acknowledge them first", q.destination(), count)
	}
	if q.refuses() && c.host.isFull(q, load{messages: 1}) {
		return queueFull(q)
	}
	return nil
}
