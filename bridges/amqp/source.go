package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
)

// Source declares the bridge as a flow's from.
func Source() acquisition.Scheme {
	return acquisition.Scheme{
		Names: schemes(),
		Doc:   "Takes the messages of a queue at RabbitMQ or another AMQP 0-9-1 broker. The URL's path is the virtual host.",
		Every: bridges.Every,
		New:   func() acquisition.Config { return new(From) },
	}
}

// From is a flow's from mapping.
type From struct {
	acquisition.From  `yaml:",inline"`
	Topology          `yaml:",inline"`
	RoutingKey        string    `yaml:"routing_key" doc:"The key or pattern with which the queue is bound to exchange."`
	Bindings          []Binding `yaml:"bindings" doc:"More bindings of the queue."`
	Exclusive         bool      `yaml:"exclusive" doc:"Makes a queue that only this connection can use, and that goes with it; so is one with no name."`
	SoleConsumer      bool      `yaml:"sole_consumer" doc:"Has the far broker refuse any other consumer of the queue."`
	bridges.Receiving `yaml:",inline"`
}

// Validate reports a setting that cannot work.
func (f *From) Validate() error {
	switch {
	case f.Queue == "" && f.Exchange == "" && len(f.Bindings) == 0:
		return errors.New("queue: is required, unless there is an exchange to bind a temporary queue to")
	case f.RoutingKey != "" && f.Exchange == "":
		return errors.New("routing_key: needs exchange")
	}
	for _, b := range f.Bindings {
		if err := b.check(); err != nil {
			return fmt.Errorf("bindings: %w", err)
		}
	}
	return cmp.Or(f.From.Validate(), f.Check(), f.check(), checkShort("routing_key:", f.RoutingKey))
}

// NewSource implements acquisition.Config.
func (f *From) NewSource(env acquisition.Env) (acquisition.Source, error) {
	return &bridges.Source[uint64]{
		Env: env, Settings: f.Receiving, Broadcast: f.Queue == "",
		Look: func(ctx context.Context) error { return f.probe(ctx, env.Target, env.Flow) },
		Subscribe: func(ctx context.Context) (_ bridges.Subscription[uint64], err error) {
			s := new(subscription)
			s.channel, err = open(ctx, env.Target, "consumers", env.Flow, func(c *channel) (err error) {
				s.deliveries, err = f.consume(c, env.Flow)
				return err
			})
			return s, err
		},
	}, bridges.CheckURL(env.Target)
}

func (f *From) consume(c *channel, flow string) (<-chan amqp.Delivery, error) {
	if err := f.ensureExchange(c); err != nil {
		return nil, err
	}
	queue, err := f.ensureQueue(c, f.Exclusive)
	if err != nil {
		return nil, err
	}
	bindings := f.Bindings
	if f.Exchange != "" {
		bindings = append([]Binding{{Exchange: f.Exchange, RoutingKey: f.RoutingKey}}, bindings...)
	}
	for _, b := range bindings {
		arguments, _ := tableOf(b.Arguments) // checked with the settings
		if err := c.QueueBind(queue, b.RoutingKey, b.Exchange, false, arguments); err != nil {
			return nil, err
		}
	}
	if err := c.Qos(f.Credit(), 0, false); err != nil {
		return nil, err
	}
	return c.Consume(queue, "sluice."+flow, false, f.SoleConsumer, false, false, nil)
}

type subscription struct {
	*channel
	deliveries <-chan amqp.Delivery
}

func (s *subscription) Next(ctx context.Context) (a bridges.Arrival[uint64], err error) {
	select {
	case d, ok := <-s.deliveries:
		if ok {
			return bridges.Arrival[uint64]{Tag: d.DeliveryTag, Message: messageOf(&d), SentTo: d.RoutingKey}, nil
		}
	case <-ctx.Done():
		return a, ctx.Err()
	}
	if s.IsClosed() {
		return a, s.cause()
	}
	return a, errors.New("the far broker cancelled the consumer, as it does when the queue is deleted")
}

func (s *subscription) Ack(tags []uint64, gaps bool) error {
	if !gaps {
		tags = tags[len(tags)-1:]
	}
	for _, tag := range tags {
		// If the channel has closed, Next says why.
		if err := s.Channel.Ack(tag, !gaps); err != nil && !s.IsClosed() {
			return explain(err, s.socket.wire)
		}
	}
	return nil
}
