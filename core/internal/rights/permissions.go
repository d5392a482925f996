package rights

import (
	"cmp"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
)

// This file has RabbitMQ's rules, by which a Checker judges a user who has access.Permissions.

// byPermissions reports whether those rules decide on d. A namespace's destinations never go by them.
func (c *Checker) byPermissions(d message.Destination) bool {
	return c.User.HasPermissions() && !c.config.InNamespace(d)
}

// permit checks permissions on the name of a queue or an exchange.
func (c *Checker) permit(resource message.Destination, rights ...access.Right) error {
	for _, right := range rights {
		if !c.User.Permits(right, c.vhost, resource) {
			return c.notPermitted(right, resource)
		}
	}
	return nil
}

func (c *Checker) notPermitted(right access.Right, resource message.Destination) *refusal.Error {
	kind := "exchange"
	if resource.IsQueue() && resource.Key != "" {
		kind = "queue"
	}
	return refusal.New(refusal.Forbidden, "%s access to %s '%s' in vhost '%s' refused for user '%s'",
		right.Permission(), kind, access.ResourceName(resource), c.vhost, c.User.Name())
}

// permitRoute checks the permission on an exchange, and on the key if it is a topic exchange.
func (c *Checker) permitRoute(right access.Right, d message.Destination) error {
	if err := c.permit(access.Resource(right, d), right); err != nil {
		return err
	}
	if c.User.PermitsKey(right, c.vhost, d) {
		return nil
	}
	if x := c.topology.Exchanges[d.Exchange]; x == nil || x.Kind != route.Topic || x.Delayed {
		return nil
	}
	return c.keyNotPermitted(right, d)
}

func (c *Checker) keyNotPermitted(right access.Right, d message.Destination) *refusal.Error {
	return refusal.New(refusal.Forbidden, "%s access to topic '%s' in exchange '%s' in vhost '%s' refused for user '%s'",
		right.Permission(), d.Key, d.Exchange, c.vhost, c.User.Name())
}

// permitSend also keeps moves out of an internal exchange.
func (c *Checker) permitSend(d message.Destination) error {
	if err := c.permitRoute(access.Write, d); err != nil {
		return err
	}
	if x := c.topology.Exchanges[d.Exchange]; x != nil && x.Internal {
		return refusal.New(refusal.Forbidden, "cannot publish to internal exchange '%s' in vhost '%s'", x.Name, c.vhost)
	}
	return nil
}

// permitOn checks a right on a queue that exists. All subscriptions go by one name, so
// another user's also takes the right to its source.
func (c *Checker) permitOn(right access.Right, q *topology.Node) error {
	switch {
	case q.ExclusiveTo == c.connection && strings.HasPrefix(q.Name, naming.DirectReplyPrefix) && right != access.Write:
		return nil
	case q.Source != (message.Destination{}) && q.User != c.User.Name():
		return cmp.Or(c.permit(q.Destination(), right), c.NeedSource(q.Source))
	}
	return c.permit(q.Destination(), right)
}

// permitForwarding checks a dead-letter or an alternate exchange, which takes messages out of from.
func (c *Checker) permitForwarding(from message.Destination, exchange string) error {
	return cmp.Or(c.permit(from, access.Read), c.permit(message.Destination{Exchange: exchange}, access.Write))
}
