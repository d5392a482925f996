package declare

import (
	"log/slog"
	"strings"

	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

// Configured declares what the configuration of a virtual host names.
type Configured struct {
	Config   *policy.Host
	Topology *topology.Topology
	Journal  *journal.Journal
	Queues   HostQueues
	Log      *slog.Logger
}

// Bindings makes those of an exchange, and the queues that they lead to.
func (c *Configured) Bindings(exchange string) {
	c.Topology.ConfigureBindings(exchange, func(name string) topology.Queue { return c.Queues.Target(c.Queues.Ensure(name)) })
}

// Routing makes the exchanges, bindings and subscriptions that the configuration names.
func (c *Configured) Routing() {
	for name := range c.Config.Exchanges {
		c.Exchange(name)
	}
	for name := range c.Topology.Exchanges {
		c.Bindings(name)
	}
	for name := range c.Config.Subscriptions {
		c.Subscription(name)
	}
}

// Exchange makes one what the configuration says.
func (c *Configured) Exchange(name string) {
	for _, err := range c.Topology.ConfigureExchange(name) {
		c.Log.Warn("a binding does not suit the exchange's new type and is dropped", "exchange", name, "error", err)
	}
}

// Subscription makes a durable subscription what the configuration says, and keeps what it has collected.
func (c *Configured) Subscription(name string) {
	settings, named := c.Config.Subscriptions[name]
	if !named {
		return
	}
	bindings := c.Topology.SubscriptionBindings(settings)
	wanted := policy.Definition{Name: message.SubscriptionPrefix + name, User: settings.User, Source: bindings[0].From(), Durable: true}
	q := c.Queues.Find(wanted.Name)
	if q != nil && q.User == wanted.User && q.SubscribesLike(&wanted, bindings) {
		return
	}
	c.Journal.Begin()
	defer c.Journal.End()
	if q != nil && !q.Durable {
		c.Queues.Delete(q)
	}
	if q == nil || q.Deleted {
		q = c.Queues.Add(wanted)
	}
	q.User = wanted.User
	c.Topology.UnbindAll(q)
	c.Queues.Redefine(q, wanted.Source)
	if err := c.Topology.BindAll(c.Queues.Target(q), bindings); err != nil {
		c.Log.Warn("a subscription cannot be bound to its source", "subscription", name, "error", err)
	}
}

// deleteAndRecreate deletes a queue. If the configuration names it or binds it, it comes back empty.
func (c *Configured) deleteAndRecreate(q *topology.Node) {
	binders := map[string]bool{}
	for b := range q.Bindings {
		binders[b.Source.Name] = binders[b.Source.Name] || b.Configured
	}
	c.Queues.Delete(q)
	if c.Config.NamesSubscription(q.Name) {
		c.Subscription(strings.TrimPrefix(q.Name, message.SubscriptionPrefix))
	} else if c.Config.Names(q.Destination()) && !naming.IsPattern(q.Name) {
		c.Queues.Ensure(q.Name)
	}
	for name, configured := range binders {
		if configured {
			c.Bindings(name)
		}
	}
}
