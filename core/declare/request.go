package declare

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// A QueueRequest is what a client asks of a queue in the very send or subscribe that uses it, as
// RabbitMQ's STOMP clients do. It is a declare in which whatever is left out is left as it is.
type QueueRequest struct {
	Durable, AutoDelete, Exclusive *bool
	Arguments                      message.Properties
}

// IsZero reports whether the client asks for nothing.
func (r QueueRequest) IsZero() bool {
	return r.Durable == nil && r.AutoDelete == nil && r.Exclusive == nil && len(r.Arguments) == 0
}

// AddArgument gives a value that came as text its type, and reports whether the name is that of a queue argument.
func (r *QueueRequest) AddArgument(name, text string) bool {
	if !strings.HasPrefix(name, "x-") || !slices.Contains(policy.QueueArgumentNames, name) {
		return false
	}
	text = strings.TrimSpace(text)
	value := message.String(text)
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case strings.HasPrefix(name, "x-dead-letter-"): // a name, which may be empty or look like a number
	case text == "":
		return true
	case err == nil:
		value = message.Int(n)
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		value = message.Bool(strings.EqualFold(text, "true"))
	}
	r.Arguments.Set(name, value)
	return true
}

// over returns spec with what the request states in place of its own.
func (r QueueRequest) over(spec QueueSpec) QueueSpec {
	spec.Durable, spec.AutoDelete = ptr.Or(r.Durable, spec.Durable), ptr.Or(r.AutoDelete, spec.AutoDelete)
	spec.Exclusive, spec.Arguments = ptr.Or(r.Exclusive, spec.Exclusive), policy.MergeArguments(r.Arguments, spec.Arguments)
	return spec
}

// Request makes a queue as a request says, or checks that it is so.
// It leaves a queue of the usual kind to be made by its use, for which the client needs a right.
func (c *Client) Request(name string, r QueueRequest, use access.Right) error {
	if r.IsZero() || use == access.Write && naming.IsGenerated(name) {
		return nil
	}
	if q := c.Queues.Find(name); q != nil {
		return c.checkQueueRequest(q, r, use)
	}
	durable := ptr.Or(r.Durable, true)
	spec := r.over(QueueSpec{Name: name, Durable: true, AutoDelete: !durable, Exclusive: !durable})
	if usual := durable && !spec.AutoDelete && !spec.Exclusive && len(spec.Arguments) == 0; usual {
		return nil
	}
	if err := c.Rights.Need(use, message.Queue(name)); err != nil {
		return err
	}
	_, err := c.Queue(spec)
	return err
}

// checkQueueRequest is the redeclare of a queue that exists.
func (c *Client) checkQueueRequest(q *topology.Node, r QueueRequest, use access.Right) error {
	current := QueueSpec{Name: q.Name, Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.ExclusiveTo != 0, Arguments: q.Arguments}
	wanted := r.over(current)
	if use == access.Read && q.ExclusiveTo == 0 {
		wanted.Exclusive = false // its consumer is exclusive instead
	}
	// A queue that was made on use stays durable in any case, and is still open to a declare's arguments.
	sameFlags := q.MadeOnUse() || wanted.Durable == current.Durable && wanted.AutoDelete == current.AutoDelete
	if len(r.Arguments) == 0 && wanted.Exclusive == current.Exclusive && sameFlags {
		return nil
	}
	_, err := c.Queue(wanted)
	return err
}

// requestArguments gives a subscription's queue, new or old, the arguments that its client asks for.
func (c *Client) requestArguments(q *topology.Node, arguments message.Properties) error {
	if len(arguments) == 0 {
		return nil
	}
	if c.Queues.Quota() != nil || naming.IsReserved(q.Source.Key) && !naming.IsGenerated(q.Source.Key) {
		return refusal.New(refusal.Forbidden, "user %q may give a subscription to %s no arguments", c.Rights.User.Name(), q.Source)
	}
	switch {
	case c.Queues.Find(q.Name) != q:
		q.Arguments = cloneProperties(arguments)
		return c.checkNewQueue(q)
	case len(q.Arguments) > 0:
		if differs := policy.SameArguments(policy.QueueArgumentNames, q.Arguments, policy.MergeArguments(arguments, q.Arguments), "queue", q.Name); differs != nil {
			return differs
		}
		return nil
	}
	if err := c.Rights.NeedOn(access.Create, q); err != nil {
		return err
	}
	return c.adopt(q, arguments)
}
