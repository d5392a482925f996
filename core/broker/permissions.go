package broker

import (
	"cmp"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
)

// This file has RabbitMQ's rules, by which rights.go judges a user who has access.Permissions.

// byPermissions reports whether those rules decide on d. Channels and mailboxes go by membership for everyone.
func (c *Conn) byPermissions(d message.Destination) bool {
	return c.options.User.HasPermissions() && !community.Governs(d)
}

// permit checks permissions on the name of a queue or an exchange.
func (c *Conn) permit(resource message.Destination, rights ...access.Right) error {
	for _, right := range rights {
		if !c.options.User.Permits(right, c.host.name, resource) {
			return c.notPermitted(right, resource)
		}
	}
	return nil
}

func (c *Conn) notPermitted(right access.Right, resource message.Destination) *refusal.Error {
	kind := "exchange"
	if resource.IsQueue() && resource.Key != "" {
		kind = "queue"
	}
	return refusal.New(refusal.Forbidden, "%s access to %s '%s' in vhost '%s' refused for user '%s'",
		right.Permission(), kind, access.ResourceName(resource), c.host.name, c.options.User.Name())
}

// permitRoute checks the permission on an exchange, and on the key if it is a topic exchange.
func (c *Conn) permitRoute(right access.Right, d message.Destination) error {
	if err := c.permit(access.Resource(right, d), right); err != nil {
		return err
	}
	if c.options.User.PermitsKey(right, c.host.name, d) {
		return nil
	}
	if x := c.host.exchanges[d.Exchange]; x == nil || x.kind != route.Topic || x.delayed {
		return nil
	}
	return c.keyNotPermitted(right, d)
}

func (c *Conn) keyNotPermitted(right access.Right, d message.Destination) *refusal.Error {
	return refusal.New(refusal.Forbidden, "%s access to topic '%s' in exchange '%s' in vhost '%s' refused for user '%s'",
		right.Permission(), d.Key, d.Exchange, c.host.name, c.options.User.Name())
}

// permitSend also keeps moves out of an internal exchange.
func (c *Conn) permitSend(d message.Destination) error {
	if err := c.permitRoute(access.Write, d); err != nil {
		return err
	}
	if x := c.host.exchanges[d.Exchange]; x != nil && x.internal {
		return refusal.New(refusal.Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", x.name, c.host.name)
	}
	return nil
}

// permitOn checks a right on a queue that exists. All subscriptions go by one name, so
// another user's also takes the right to its source.
func (c *Conn) permitOn(right access.Right, q *Queue) error {
	switch {
	case q.exclusiveTo == c && strings.HasPrefix(q.Name, naming.DirectReplyPrefix) && right != access.Write:
		return nil
	case q.Source != (message.Destination{}) && q.User != c.options.User.Name():
		return cmp.Or(c.permit(q.Destination(), right), c.needSource(q.Source))
	}
	return c.permit(q.Destination(), right)
}

// permitOverflow checks a dead-letter or an alternate exchange, which takes messages out of from.
func (c *Conn) permitOverflow(from message.Destination, exchange string) error {
	return cmp.Or(c.permit(from, access.Read), c.permit(message.Destination{Exchange: exchange}, access.Write))
}
