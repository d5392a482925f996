package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// Source declares the bridge as a flow's from.
func Source() acquisition.Scheme {
	return acquisition.Scheme{
		Names: schemes(),
		Doc:   "Takes the messages of a destination at a STOMP broker. The URL's path is the virtual host.",
		Every: bridges.Every,
		New:   func() acquisition.Config { return new(From) },
	}
}

// From is a flow's from mapping.
type From struct {
	acquisition.From  `yaml:",inline"`
	Destination       string            `yaml:"destination" setting:"required" doc:"The far queue or topic, as that broker writes it, such as /queue/orders."`
	Selector          string            `yaml:"selector" doc:"A selector for the far broker to apply."`
	Subscription      string            `yaml:"subscription" doc:"The name of a durable subscription, which collects a topic's messages while the hub is away."`
	ClientID          string            `yaml:"client_id" doc:"The client id; with a subscription, the default is sluice- and the flow's name."`
	Headers           map[string]string `yaml:"headers" doc:"More headers for SUBSCRIBE, such as activemq.exclusive."`
	bridges.Receiving `yaml:",inline"`
}

// Validate reports a setting that cannot work.
func (f *From) Validate() error {
	if f.Destination == "" {
		return errors.New("destination: is required")
	}
	for _, name := range []string{"ack", "id", "destination", "receipt", "browser"} {
		if _, ok := f.Headers[name]; ok {
			return fmt.Errorf("headers: %s: is not for a flow to set", name)
		}
	}
	return cmp.Or(f.From.Validate(), f.Check())
}

// NewSource implements acquisition.Config.
func (f *From) NewSource(env acquisition.Env) (acquisition.Source, error) {
	clientID := f.ClientID
	if clientID == "" && f.Subscription != "" {
		clientID = "sluice-" + env.Flow
	}
	return &bridges.Source[string]{
		Env: env, Settings: f.Receiving, Broadcast: f.Subscription != "" || strings.HasPrefix(f.Destination, "/topic/"),
		Look: func(ctx context.Context) error { return probe(ctx, env.Target) },
		Subscribe: func(ctx context.Context) (bridges.Subscription[string], error) {
			c, err := dial(ctx, env.Target, clientID)
			if err != nil {
				return nil, err
			}
			s := &subscription{conn: c, id: cmp.Or(f.Subscription, "sluice"), arrivals: make(chan bridges.Arrival[string], 64), subscribed: make(chan error, 1)}
			go s.listen()
			defer c.socket.During(ctx)()
			if err := c.socket.Within(env.Target.Timeout, func() error { return s.subscribe(f) }); err != nil {
				_ = s.Close()
				return nil, err
			}
			return s, nil
		},
	}, checkTarget(env.Target, clientID)
}

type subscription struct {
	*conn
	id         string
	subscribed chan error // of the first read, whether a receipt or already a message
	arrivals   chan bridges.Arrival[string]
	err        error // why arrivals is closed
	acks       []byte
}

func (s *subscription) subscribe(f *From) error {
	if f.Selector != "" && s.dialect == rabbitMQ {
		return errors.New("RabbitMQ would ignore the selector and hand over everything; remove from.selector")
	}
	prefetch := strconv.Itoa(f.Credit())
	headers := map[string]string{
		"destination": f.Destination, "id": s.id, "ack": "client-individual", "receipt": "subscribed", "selector": f.Selector,
		"prefetch-count": prefetch, "activemq.prefetchSize": prefetch,
	}
	if name := f.Subscription; name != "" && s.dialect == rabbitMQ {
		headers["durable"], headers["auto-delete"] = "true", "false"
	} else {
		headers["activemq.subscriptionName"], headers["durable-subscription-name"] = name, name
	}
	maps.Copy(headers, f.Headers)
	b := wire.AppendCommand(nil, wire.Subscribe)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if headers[name] != "" {
			b = s.version.AppendHeader(b, name, headers[name])
		}
	}
	err := s.write(wire.AppendEnd(b))
	return cmp.Or(<-s.subscribed, err)
}

func (s *subscription) listen() {
	defer close(s.arrivals)
	f, err := s.read()
	for s.subscribed <- err; err == nil && !isGoodbye(f); f, err = s.read() {
		if f.Command == wire.Message {
			s.arrivals <- s.arrivalOf(f)
		}
	}
	s.err = err
}

func (s *subscription) arrivalOf(f *wire.Frame) bridges.Arrival[string] {
	tag := f.Get("message-id")
	if s.version == wire.V12 {
		tag = cmp.Or(f.Get("ack"), tag)
	}
	a := bridges.Arrival[string]{Tag: strings.Clone(tag), SentTo: strings.Clone(f.Get("destination"))}
	var m message.Message
	if a.Unreadable = f.ReadMessage(&m); a.Unreadable != nil {
		m = message.Message{Body: f.Body}
		for _, h := range f.Headers {
			m.Properties = append(m.Properties, message.Property{Name: h.Name, Value: message.Text(h.Value)})
		}
	}
	// RabbitMQ's message-id names only this delivery.
	if id := f.Get("message-id"); m.ID == "" && strings.HasPrefix(id, "ID:") {
		m.ID = id
	}
	if f.Get("amq-msg-type") == "text" {
		m.BodyKind = message.TextBody
	}
	// A key speaks for its sender there. Here the flow is the sender of all.
	if m.DedupKey != "" {
		m.Properties.Set(message.DedupProperty, message.Text(m.DedupKey))
	}
	m.DeliverAt, m.DedupKey = time.Time{}, ""
	m.Properties = slices.DeleteFunc(m.Properties, func(p message.Property) bool {
		return isAboutDelivery(p.Name) || p.Name == "timestamp" && !m.Timestamp.IsZero()
	})
	a.Message = m.Clone()
	return a
}

// isAboutDelivery names the headers that one broker has acted on, and that
// another would act on again.
func isAboutDelivery(name string) bool {
	return bridges.Schedules(name) || name == "x-delay" || name == "amq-msg-type"
}

func (s *subscription) Next(ctx context.Context) (a bridges.Arrival[string], err error) {
	select {
	case a, ok := <-s.arrivals:
		if !ok {
			return a, cmp.Or(s.err, errors.New("the far broker said goodbye"))
		}
		return a, nil
	case <-ctx.Done():
		return a, ctx.Err()
	}
}

func (s *subscription) Ack(tags []string, _ bool) error {
	b := s.acks[:0]
	for _, tag := range tags {
		if b = wire.AppendCommand(b, wire.Ack); s.version == wire.V12 {
			b = s.version.AppendHeader(b, "id", tag)
		} else {
			b = s.version.AppendHeader(s.version.AppendHeader(b, "message-id", tag), "subscription", s.id)
		}
		b = wire.AppendEnd(b)
	}
	s.acks = b
	return s.write(b)
}

// Close does not unsubscribe, which for some brokers ends a durable subscription.
func (s *subscription) Close() error {
	return s.close(func() {
		for range s.arrivals {
		}
	})
}
