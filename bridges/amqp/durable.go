package amqp

import (
	"context"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
)

// durable describes the queue that a flow keeps for itself if it names none.
func (f *From) durable(env acquisition.Env) *bridges.Durable {
	if f.Queue != "" {
		return nil
	}
	var wanted []message.Value
	d := new(bridges.Durable)
	if (f.Durable == nil || *f.Durable) && !f.Exclusive && !f.AutoDelete {
		for _, b := range f.bindings() {
			wanted = append(wanted, message.Array(message.String(b.Exchange), message.String(b.RoutingKey), message.Table(b.Arguments)))
		}
		// A message's binary form keeps the types of the arguments, by which a binding is known.
		holder := message.Message{Properties: message.Properties{{Name: "bindings", Value: message.Array(wanted...)}}}
		d.Definition = string(holder.AppendHead(nil))
	}
	d.Unsubscribe = func(ctx context.Context, queue, former string) (refusal, err error) {
		c, err := open(ctx, env.Target, "consumers", env.Flow, func(c *channel) error {
			if wanted == nil {
				_, refusal = c.QueueDelete(queue, false, false, false)
			} else if _, err := f.bind(c, queue); err != nil { // first, so that nothing falls between the old and the new
				return err
			} else {
				refusal = unbind(c, queue, former, wanted)
			}
			if codeOf(refusal) == 0 {
				return refusal
			}
			return nil
		})
		if err == nil {
			_ = c.Close()
		}
		return refusal, err
	}
	d.Unbind = func(ctx context.Context, queue, former string) (kept int, err error) {
		c, err := open(ctx, env.Target, "consumers", env.Flow, func(c *channel) error {
			if err := unbind(c, queue, former, nil); err != nil {
				return err
			}
			// A quorum queue refuses to be deleted "if empty".
			found, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
			kept = found.Messages
			if err == nil && kept+found.Consumers == 0 {
				_, err = c.QueueDelete(queue, false, false, false)
			}
			if codeOf(err) == amqp.NotFound {
				return nil
			}
			return err
		})
		if err == nil {
			_ = c.Close()
		}
		return kept, err
	}
	return d
}

// unbind removes the bindings of a former definition that are not among wanted.
func unbind(c *channel, queue, former string, wanted []message.Value) error {
	var holder message.Message
	if err := holder.Decode([]byte(former)); err != nil {
		return nil // the flow had another scheme, so this queue is new
	}
	bindings, _ := holder.Properties.Get("bindings")
	for _, binding := range bindings.Array() {
		if parts := binding.Array(); len(parts) == 3 && !slices.Contains(wanted, binding) {
			arguments, _ := tableOf(parts[2].Table()) // they were checked with the settings
			if err := c.QueueUnbind(queue, parts[1].String(), parts[0].String(), arguments); err != nil {
				return err
			}
		}
	}
	return nil
}

// ensureOwnQueue creates the flow's own queue if it is missing. declare applies only to what the flow's settings
// name.
func (f *From) ensureOwnQueue(c *channel, name string) error {
	own := Topology{Queue: name, Arguments: f.Arguments}
	_, err := own.ensureQueue(c, false)
	if codeOf(err) == amqp.AccessRefused {
		return fmt.Errorf("%w; allow that queue, name another with queue, or set durable: false", explain(err, c.socket.wire))
	}
	return err
}
