package policy

import (
	"cmp"
	"fmt"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
)

// ExchangeSettings describe an exchange.
type ExchangeSettings struct {
	Type         string            `yaml:"type" default:"direct" enum:"direct,fanout,topic,headers,x-consistent-hash,x-modulus-hash" doc:"How the exchange routes."`
	Alternate    string            `yaml:"alternate" doc:"The name of the exchange that gets what this one cannot route."`
	Delayed      bool              `yaml:"delayed" doc:"Holds a message back for the milliseconds in its x-delay property."`
	Internal     bool              `yaml:"internal" doc:"Takes messages only from other exchanges and as dead letters; nobody can publish to it."`
	HashHeader   string            `yaml:"hash_header" doc:"For x-consistent-hash, the header to hash in place of the routing key."`
	HashProperty string            `yaml:"hash_property" enum:"correlation_id,message_id,timestamp" doc:"For x-consistent-hash, the property to hash in place of the routing key."`
	Bindings     []BindingSettings `yaml:"bindings" doc:"Where the exchange routes to."`
}

// Kind returns how the exchange routes, and whether its type is known.
func (x ExchangeSettings) Kind() (route.Kind, bool) {
	return route.ParseKind(cmp.Or(x.Type, string(route.Direct)))
}

// HashInput returns what a hash exchange hashes.
func (x ExchangeSettings) HashInput() route.HashInput {
	return route.HashInput{Header: x.HashHeader, Property: x.HashProperty}
}

func (x ExchangeSettings) checkHashInput() error {
	switch in := x.HashInput(); {
	case !in.IsKey() && x.Type != string(route.ConsistentHash):
		return fmt.Errorf("hash_header and hash_property need the type %s", route.ConsistentHash)
	case len(in.Header) > message.MaxNameLength:
		return fmt.Errorf("hash_header may have %d bytes", message.MaxNameLength)
	default:
		return in.Validate()
	}
}

// BindingSettings describe one binding of an exchange.
type BindingSettings struct {
	To        message.Destination `yaml:"to" setting:"required" doc:"A queue, or /exchange/NAME."`
	Key       string              `yaml:"key" doc:"The routing key; for a topic exchange its pattern, and for x-consistent-hash its weight."`
	Arguments message.Properties  `yaml:"arguments" doc:"For a headers exchange, the properties to match, and x-match."`
	User      string              `yaml:"user" doc:"On amq.topic, lets through only the topics that this user may read."`
}

// SubscriptionSettings describe a durable subscription.
type SubscriptionSettings struct {
	Topic     message.Destination   `yaml:"topic" setting:"required" doc:"What it collects: /topic/NAME, which may have wildcards, or /exchange/NAME/KEY."`
	Also      []message.Destination `yaml:"also" doc:"Further topics that it collects, as in a composite destination."`
	Arguments message.Properties    `yaml:"arguments" doc:"RabbitMQ's queue arguments for it, such as x-message-ttl."`
	Selector  string                `yaml:"selector" doc:"Collects only the messages that match."`
	User      string                `yaml:"user" doc:"Who may resume it. It collects only the topics that this user may read; without one, all."`
	NoLocal   string                `yaml:"no_local" doc:"A client id whose own messages it leaves out."`
}

// Validate checks the sources, the selector and the arguments.
func (s SubscriptionSettings) Validate() error {
	for _, source := range s.Sources() {
		switch {
		case source.IsQueue():
			return fmt.Errorf("topic: %s is a queue; write /topic/NAME or /exchange/NAME/KEY", source)
		case naming.IsReserved(source.Key):
			return fmt.Errorf("topic: %s is a reserved name", source)
		}
	}
	if _, err := s.ParseSelector(); err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	if err := checkNoStream(s.Arguments); err != nil {
		return err
	}
	return Settings{Arguments: s.Arguments}.Validate()
}

// Sources returns the topics or exchanges that the subscription is bound to.
func (s SubscriptionSettings) Sources() []message.Destination {
	return naming.SubscriptionSources(s.Topic, s.Also)
}

// ParseSelector returns the selector, or nil if there is none.
func (s SubscriptionSettings) ParseSelector() (*selector.Selector, error) {
	if s.Selector == "" {
		return nil, nil
	}
	return selector.Parse(s.Selector)
}

// BuiltInExchanges are in every virtual host.
var BuiltInExchanges = map[string]route.Kind{
	"amq.direct": route.Direct, "amq.fanout": route.Fanout, message.TopicExchange: route.Topic,
	"amq.headers": route.Headers, "amq.match": route.Headers,
}

// MaxSubscriptionName is what a queue's name leaves for that of a subscription, in bytes.
const MaxSubscriptionName = message.MaxNameLength - len(message.SubscriptionPrefix)
