package stomp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strings"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// A definition is what the flow's own durable subscription was made with.
type definition struct {
	Destination, Selector, ClientID string
	Queue                           map[string]string
}

// namingHeaders define a subscription. A flow that sets one of them gets no durable subscription of its own.
var namingHeaders = []string{
	"activemq.subscriptionName", "durable-subscription-name", "durable-subscriber-name",
	"durable", "persistent", "auto-delete", "exclusive", "x-queue-name", bridges.OffsetHeader,
}

// durable describes the subscription that a flow keeps to a topic if it names none.
func (f *From) durable(env acquisition.Env) *bridges.Durable {
	if f.Subscription != "" || !f.isTopic(f.Destination) {
		return nil
	}
	for _, name := range namingHeaders {
		if _, set := f.Headers[name]; set {
			return nil
		}
	}
	// ActiveMQ refuses a durable subscription to its advisories, and to a list with a queue in it.
	if strings.Contains(f.Destination, "/topic/ActiveMQ.Advisory.") || strings.Contains(f.Destination, ",/queue/") {
		return nil
	}
	d := &bridges.Durable{Unsubscribe: func(ctx context.Context, name, former string) (refused, err error) {
		var old definition
		if err := json.Unmarshal([]byte(former), &old); err != nil {
			return err, nil
		}
		c, err := dial(ctx, env.Target, cmp.Or(old.ClientID, name))
		if err != nil {
			return nil, err
		}
		defer func() { _ = c.close(func() { _, _ = c.read() }) }()
		defer c.socket.AbortOnCancel(ctx)()
		err = c.socket.WithTimeout(env.Target.Timeout, func() error { return c.unsubscribe(name, old.Queue) })
		if _, isRefusal := errors.AsType[*refusal](err); isRefusal {
			return err, nil
		}
		return nil, err
	}}
	if f.Durable == nil || *f.Durable {
		text, _ := json.Marshal(definition{f.Destination, cmp.Or(f.Headers["selector"], f.Selector), f.ClientID, f.queueHeaders()}) // it has only text
		d.Definition = string(text)
	}
	return d
}

// durableHeaders name a durable subscription, on SUBSCRIBE and UNSUBSCRIBE. The flow's own gets
// a queue of its name at RabbitMQ, where an operator could otherwise not tell whose it is.
func (c *conn) durableHeaders(name string, own bool) map[string]string {
	switch {
	case name == "":
		return nil
	case c.dialect != rabbitMQ:
		return map[string]string{"id": name, "activemq.subscriptionName": name, "durable-subscription-name": name}
	}
	// For an exchange, the queue is exclusive unless that is denied, however durable it is.
	headers := map[string]string{"id": name, "durable": "true", "auto-delete": "false", "exclusive": "false"}
	if own {
		headers["x-queue-name"] = name
	}
	return headers
}

// unsubscribe removes the flow's own subscription.
func (c *conn) unsubscribe(name string, queue map[string]string) error {
	headers := c.durableHeaders(name, true)
	var b []byte
	// RabbitMQ deletes the queue only for a client that reads it as a topic's.
	if c.dialect == rabbitMQ {
		reading := map[string]string{"destination": "/topic/" + name, "ack": "client-individual", "prefetch-count": "1"}
		maps.Copy(reading, headers)
		maps.Copy(reading, queue)
		b = c.appendFrame(b, wire.Subscribe, reading)
	}
	headers["receipt"] = "unsubscribed"
	if err := c.write(c.appendFrame(b, wire.Unsubscribe, headers)); err != nil {
		return err
	}
	for {
		if f, err := c.read(); err != nil || f.Command == wire.Receipt {
			return err
		}
	}
}
