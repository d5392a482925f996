package broker

import (
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// A Quota bounds what a user who is not trusted can do without any right. Such a user
// prepares no transaction, and has only queues that end with their connection.
type Quota struct {
	// Temporary is how many temporary destinations the user may have, and the other two bound each.
	Temporary             int
	MaxMessages, MaxBytes int64
	// Anonymous is set if many people share the user. Temporary then counts for each connection, and nothing may be sent to a reply queue.
	Anonymous bool
}

// quota returns nil if the user has none.
func (c *Conn) quota() *Quota { return c.host.namespace.QuotaOf(c.options.User) }

// checkTemporary refuses one more destination that ends with the connection, if the quota is used up.
func (c *Conn) checkTemporary() error {
	quota, held := c.quota(), 0
	if quota == nil {
		return nil
	}
	for _, other := range c.host.conns {
		if other == c || !quota.Anonymous && other.options.User == c.options.User {
			held += max(len(other.exclusive), len(other.temporary))
		}
	}
	if held >= quota.Temporary {
		return refusal.New(refusal.Full, "user %q may have %d temporary destinations", c.options.User.Name(), quota.Temporary)
	}
	return nil
}

// confineToQuota is for a queue that is declared without a right. Under a quota it ends with the connection.
func (c *Conn) confineToQuota(q *Queue) error {
	if c.quota() == nil {
		return nil
	}
	if parsed, _ := policy.ParseArguments(q.Arguments); parsed.Exchange != nil {
		return refusal.New(refusal.Forbidden, "user %q may give a queue no dead-letter exchange", c.options.User.Name())
	}
	q.ExclusiveTo, q.Durable = c.id, false
	return c.checkTemporary()
}

// limitToQuota bounds an exclusive queue by its user's quota, whatever its arguments ask.
func (h *host) limitToQuota(q *Queue) {
	c := h.conns[q.ExclusiveTo]
	if c == nil || c.quota() == nil {
		return
	}
	quota, r := c.quota(), &q.rules
	if r.MaxMessages < 0 || r.MaxMessages > quota.MaxMessages {
		r.MaxMessages = quota.MaxMessages
	}
	if r.MaxBytes < 0 || r.MaxBytes > quota.MaxBytes {
		r.MaxBytes = quota.MaxBytes
	}
}

// checkNewSubscription bounds the subscriptions that need no right: to a temporary topic, or to one of the namespace.
func (c *Conn) checkNewSubscription(q *Queue) (err error) {
	if q.ExclusiveTo != 0 {
		err = c.checkTemporary()
	} else if naming.IsGenerated(q.Source.Key) && c.quota() != nil {
		err = refusal.New(refusal.Forbidden, "user %q may have no named subscription to a temporary topic", c.options.User.Name())
	}
	if err == nil && c.host.config.Governed(q.Source) {
		err = c.host.namespace.CheckSubscription(c.options.User)
	}
	return err
}

// needToStore is NeedToSend for a message that is to be stored.
func (c *Conn) needToStore(d message.Destination) error {
	if naming.IsGenerated(d.Key) {
		if quota := c.quota(); quota != nil && quota.Anonymous {
			return refusal.New(refusal.Forbidden, "user %q may only ask to register", c.options.User.Name())
		}
	}
	return c.rights.NeedToSend(d)
}
