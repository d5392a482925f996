package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

func (c *Conn) can(right access.Right, d message.Destination) bool {
	return c.options.User.Can(right, c.host.name, d)
}

func (c *Conn) canAtAll(d message.Destination) bool {
	return c.can(access.Create, d) || c.can(access.Read, d) || c.can(access.Write, d)
}

func (c *Conn) need(right access.Right, d message.Destination) error {
	if c.can(right, d) {
		return nil
	}
	if !d.IsQueue() && !d.IsTopic() {
		d.Key = ""
	}
	return refuse(Forbidden, "user %q has no %s right on %s in vhost '%s'", c.options.User.Name(), right, d, c.host.name)
}

// reach refuses another connection's exclusive queue.
func (c *Conn) reach(q *line) error {
	if q.owner != nil && q.owner != c && !c.options.Internal {
		return lockedQueue(q)
	}
	return nil
}

func lockedQueue(q *line) *Error {
	return refuse(Locked, "cannot obtain exclusive access to locked queue '%s': it is another connection's, or was declared with a different exclusive flag", q.name)
}

// needOn checks a right on a queue. A queue that the hub named for a user is that
// user's, and a subscription stays so while the user may read what it is to.
func (c *Conn) needOn(right access.Right, q *line) error {
	if err := c.reach(q); err != nil {
		return err
	}
	switch mine := q.user == c.options.User.Name(); {
	case community.Governs(q.source) && mine:
		return c.needSource(q.source)
	case community.Governs(q.source) && !c.options.User.Admin():
		return refuse(Forbidden, "%s is another member's subscription to a channel", q.destination())
	case mine && q.source != (message.Destination{}) && !c.can(right, q.destination()):
		return c.needSource(q.source)
	case mine && q.generated:
		return nil
	}
	return c.need(right, q.destination())
}

// needSource checks the right to subscribe to a topic or an exchange.
func (c *Conn) needSource(source message.Destination) error {
	switch {
	case !source.IsTopic():
	case strings.HasPrefix(source.Key, c.privatePrefix()):
		return nil
	case strings.HasPrefix(source.Key, temporaryPrefix):
		return refuse(Forbidden, "%s is another connection's temporary topic", source)
	case strings.ContainsAny(source.Key, "*#") && c.options.User.CanReadSomeTopic(c.host.name):
		return nil
	}
	return c.need(access.Read, source)
}

// maySend checks the right to send. A name that the hub made up needs none, so
// that a reply can go wherever the request says.
func (c *Conn) maySend(d message.Destination) error {
	switch {
	case c.can(access.Write, d):
	case (d.IsQueue() || d.IsTopic()) && strings.HasPrefix(d.Key, temporaryPrefix):
	case d.IsQueue() && strings.HasPrefix(d.Key, amqpPrefix):
	default:
		return c.need(access.Write, d)
	}
	return nil
}

// recheckRights applies a change of users to those who are connected.
func (h *host) recheckRights() {
	for c := range h.conns {
		if user := c.options.User; user.Deleted() {
			c.end(refuse(Forbidden, "user %q has been deleted", user.Name()))
		} else if !user.CanEnter(h.name) {
			c.end(refuse(Forbidden, "user %q no longer has rights in vhost '%s'", user.Name(), h.name))
		}
	}
	for _, q := range h.history.lines {
		h.reviewReaders(q)
	}
	for _, q := range h.queues {
		if q.barred {
			q.barred = false
			q.Rewind()
			h.markDirty(q)
		}
		for _, consumer := range slices.Concat(q.consumers, q.browsers) {
			if err := consumer.session.conn.needOn(access.Read, q); err != nil {
				consumer.revoke(err)
			}
		}
	}
}
