package sluice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

// From is the settings of the source.
type From struct {
	acquisition.From  `yaml:",inline"`
	Destination       message.Destination `yaml:"destination" setting:"required" doc:"The queue, topic or exchange on the far hub. A topic may have wildcards."`
	Selector          *selector.Selector  `yaml:"selector" doc:"Which messages to take."`
	Subscription      string              `yaml:"subscription" doc:"The name of the durable subscription to a topic or an exchange. By default it is made of this hub's identity and the flow's name."`
	bridges.Receiving `yaml:",inline"`
}

// Source returns the scheme sluice: for a flow's from.
func Source() acquisition.Scheme {
	return acquisition.Scheme{
		Names: names, Doc: "Takes messages from another hub, exactly once.", Every: bridges.Every,
		New: func() acquisition.Config { return new(From) },
	}
}

// Validate implements acquisition.Config.
func (f *From) Validate() error {
	switch {
	case f.Destination == message.Destination{}:
		return errors.New("destination: is required")
	case f.Destination.IsQueue() && f.Subscription != "":
		return errors.New("subscription: is for a topic or an exchange, and destination is a queue")
	}
	return cmp.Or(f.From.Validate(), f.Check())
}

// NewSource implements acquisition.Config.
func (f *From) NewSource(env acquisition.Env) (acquisition.Source, error) {
	if err := bridges.CheckURL(env.Target); err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	return &bridges.Source[*client.Delivery]{
		Env: env, Settings: f.Receiving,
		Look: func(ctx context.Context) error { return look(ctx, env.Target) },
		Subscribe: func(ctx context.Context) (bridges.Subscription[*client.Delivery], error) {
			return f.subscribe(ctx, env)
		},
	}, nil
}

type subscription struct {
	*connection
	from    *client.Subscription
	far     string
	here    stop
	fansOut bool // from is not a queue

	watch sync.Once
	mu    sync.Mutex
	held  map[*client.Delivery]struct{}
}

func (f *From) subscribe(ctx context.Context, env acquisition.Env) (*subscription, error) {
	// As a client id, the name keeps a new connection out until the far hub has
	// taken back what the old one held, which keeps the order.
	name := "link." + env.Hub + "." + env.Flow
	c, err := dial(ctx, env.Target, name)
	if err != nil {
		return nil, err
	}
	s := &subscription{connection: c, far: c.Hub().Identity, here: stopAt(env.Hub, env.To), fansOut: !f.Destination.IsQueue(), held: map[*client.Delivery]struct{}{}}
	options := client.SubscribeOptions{Prefetch: f.Credit(), Selector: f.Selector.String()}
	switch fresh := "NOT (" + s.here.visitors() + ")"; {
	case s.fansOut:
		options.Name, options.Durable = cmp.Or(f.Subscription, name), true
	case options.Selector == "":
		options.Selector = fresh
	default:
		options.Selector = fresh + " AND (" + options.Selector + ")"
	}
	if stopAt(s.far, f.Destination) == s.here {
		err = fmt.Errorf("the far hub is this one, or runs on a copy of its data, and %s is where the messages go", env.To)
	} else {
		s.from, err = c.Subscribe(ctx, f.Destination.String(), &options)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return s, nil
}

func (s *subscription) Next(ctx context.Context) (a bridges.Arrival[*client.Delivery], err error) {
	// The last Ack comes after ctx has ended, and must not wait long for a hub that has gone.
	s.watch.Do(func() { context.AfterFunc(ctx, s.part) })
	for {
		d, err := s.from.Next(ctx)
		if err != nil {
			return a, err
		}
		trail := trailOf(&d.Message).and(stopAt(s.far, d.Destination))
		if s.fansOut && trail.has(s.here) {
			if err := d.Ack(); err != nil { // It is a copy, and this hub has had its own.
				return a, err
			}
			continue
		}
		s.mu.Lock()
		s.held[d] = struct{}{}
		s.mu.Unlock()
		// The time tells apart two hubs that began from one backup.
		key := s.far + strconv.FormatUint(d.Entry, 36) + "." + strconv.FormatInt(d.Received.UnixMilli(), 36)
		return bridges.Arrival[*client.Delivery]{
			Tag: d, Key: key, Message: forward(&d.Message, trail), SentTo: d.Destination.String(), Unreadable: trail.check(),
		}, nil
	}
}

// Ack returns once the far hub has the acknowledgements on disk.
func (s *subscription) Ack(deliveries []*client.Delivery, _ bool) error {
	for _, d := range deliveries {
		if err := d.Ack(); err != nil {
			return err
		}
		s.mu.Lock()
		delete(s.held, d)
		s.mu.Unlock()
	}
	return s.Flush(context.Background()) // Heartbeats bound it.
}

// Close gives back what was not stored, which is no failed delivery.
func (s *subscription) Close() error {
	s.from.Close()
	for d := range s.held {
		_ = d.Release(0) // If the connection has gone, the far hub has taken it back.
	}
	return s.connection.Close()
}
