package amqp10

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	amqp "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
)

// selectorFilter is the name under which a broker says that it applies a selector.
const selectorFilter = "apache.org:selector-filter:string"

// Source declares the bridge as a flow's from.
func Source() acquisition.Scheme {
	return acquisition.Scheme{
		Names: schemes(),
		Doc:   "Takes the messages of an address at an AMQP 1.0 broker. The URL's path, if any, is the host name to ask for.",
		Every: bridges.Every,
		New:   func() acquisition.Config { return new(From) },
	}
}

// Address holds the keys that name a node at the far broker.
type Address struct {
	Destination  string   `yaml:"destination" setting:"required" doc:"The far address, as that broker writes it, such as orders or /queues/orders."`
	Capabilities []string `yaml:"capabilities" doc:"What the address must be; JMS brokers take queue or topic."`
}

func (a *Address) check() error {
	if a.Destination == "" {
		return errors.New("destination: is required")
	}
	return nil
}

// From is a flow's from mapping.
type From struct {
	acquisition.From  `yaml:",inline"`
	Address           `yaml:",inline"`
	Selector          string `yaml:"selector" doc:"A selector for the far broker to apply."`
	Subscription      string `yaml:"subscription" doc:"The name of a durable subscription, which collects a topic's messages while the hub is away."`
	ClientID          string `yaml:"client_id" doc:"The container id; with a subscription, the default is sluice- and the flow's name."`
	bridges.Receiving `yaml:",inline"`
}

// Validate reports a setting that cannot work.
func (f *From) Validate() error { return cmp.Or(f.check(), f.From.Validate(), f.Check()) }

// NewSource implements acquisition.Config.
func (f *From) NewSource(env acquisition.Env) (acquisition.Source, error) {
	clientID := f.ClientID
	if clientID == "" && f.Subscription != "" {
		clientID = "sluice-" + env.Flow
	}
	return &bridges.Source[*amqp.Message]{
		Env: env, Settings: f.Receiving, Broadcast: f.Subscription != "" || slices.Contains(f.Capabilities, "topic") || strings.HasPrefix(f.Destination, "topic://"),
		Look: func(ctx context.Context) error { return probe(ctx, env.Target) },
		Subscribe: func(ctx context.Context) (_ bridges.Subscription[*amqp.Message], err error) {
			s := &subscription{address: f.Destination, timeout: env.Target.Timeout}
			s.session, err = open(ctx, env.Target, "consumers", clientID, func(on *session) (err error) {
				s.receiver, err = f.attach(ctx, on)
				return err
			})
			return s, err
		},
	}, bridges.CheckURL(env.Target)
}

func (f *From) attach(ctx context.Context, s *session) (*amqp.Receiver, error) {
	options := &amqp.ReceiverOptions{
		Credit: -1, SourceCapabilities: f.Capabilities, Name: f.Subscription,
		RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
	}
	if f.Selector != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewSelectorFilter(f.Selector)}
	}
	if f.Subscription != "" {
		options.SourceDurability, options.SourceExpiryPolicy = amqp.DurabilityUnsettledState, amqp.ExpiryPolicyNever
		if f.Capabilities == nil {
			options.SourceCapabilities = []string{"topic"}
		}
	}
	receiver, err := s.NewReceiver(ctx, f.Destination, options)
	switch {
	case err != nil:
		return nil, err
	case f.Selector != "" && receiver.LinkSourceFilterValue(selectorFilter) == nil:
		return nil, errors.New("the far broker would ignore the selector and hand over everything; remove from.selector")
	}
	return receiver, receiver.IssueCredit(uint32(f.Credit()))
}

type subscription struct {
	*session
	receiver *amqp.Receiver
	address  string
	timeout  time.Duration
}

func (s *subscription) Next(ctx context.Context) (a bridges.Arrival[*amqp.Message], err error) {
	if a.Tag, err = s.receiver.Receive(ctx, nil); err != nil {
		return a, explain(err)
	}
	if a.SentTo = s.address; a.Tag.Properties != nil {
		a.SentTo = cmp.Or(valueAt(a.Tag.Properties.To), s.address)
	}
	a.Message, a.Unreadable = messageOf(a.Tag)
	return a, nil
}

func (s *subscription) Ack(messages []*amqp.Message, _ bool) error {
	// A broker may make each acceptance wait for its own answer.
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	for _, m := range messages {
		if err := s.receiver.AcceptMessage(ctx, m); err != nil {
			return explain(err)
		}
	}
	return s.receiver.IssueCredit(uint32(len(messages)))
}
