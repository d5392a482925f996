package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/core/selector"
)

// Config is all that the broker takes from the configuration.
type Config struct {
	Limits Limits
	// Defaults are the hub's settings for every queue and subscription.
	Defaults Settings
	// Users holds the policies of those users who have one.
	Users map[string]Policy
	// UserSteps holds the chains of those users who have any.
	UserSteps map[string]Chains
	// Keys are those that Settings.Encrypt may name, and those that stored messages need.
	Keys map[string]*seal.Key
	// Hosts need not name the default virtual host.
	Hosts map[string]HostConfig
}

// Limits bound the whole hub. A zero field means its default.
type Limits struct {
	MaxMessageSize  int64         `yaml:"max_message_size" setting:"size" default:"128MiB" doc:"The largest message body, up to 1GiB."`
	Memory          int64         `yaml:"memory" setting:"size" default:"256MiB" doc:"Messages held in memory; the rest are read back from disk."`
	Disk            int64         `yaml:"disk" setting:"size" doc:"The journal size at which senders are refused, 4MiB or more. By default, what the volume allows."`
	TransactionIdle time.Duration `yaml:"transaction_idle" default:"5m" doc:"How long a transaction that holds work may stay idle before it is rolled back."`
	DedupWindow     time.Duration `yaml:"dedup_window" default:"10m" doc:"How long a sender's de-duplication key is remembered."`
}

// Validate checks the limits' ranges.
func (l Limits) Validate() error {
	switch {
	case l.MaxMessageSize < 0 || l.MaxMessageSize > 1<<30:
		return errors.New("max_message_size: must be at most 1GiB")
	case l.Disk != 0 && l.Disk < 4<<20:
		return errors.New("disk: must be at least 4MiB")
	}
	return nil
}

func (l Limits) orDefaults() Limits {
	l.MaxMessageSize = cmp.Or(l.MaxMessageSize, 128<<20)
	l.Memory = cmp.Or(l.Memory, 256<<20)
	l.TransactionIdle = cmp.Or(l.TransactionIdle, 5*time.Minute)
	l.DedupWindow = cmp.Or(l.DedupWindow, 10*time.Minute)
	return l
}

// HostConfig describes one virtual host.
type HostConfig struct {
	// Queues and Topics are by name, or by a pattern in which * is any text.
	Queues                     map[string]Settings
	Topics                     map[string]TopicSettings
	Exchanges                  map[string]ExchangeSettings
	Subscriptions              map[string]SubscriptionSettings
	Policies, OperatorPolicies map[string]policy.Policy
	// Aliases are other names of queues and topics that are named exactly above.
	Aliases map[string]message.Destination
	// DefaultQueueType is the x-queue-type of a lasting queue whose client gives none.
	DefaultQueueType string
	// Flows holds the chains for ConnOptions.Flow.
	Flows map[string]Chains
	// Community is only for the default virtual host.
	Community *CommunityConfig
}

// A Policy says what happens to messages that fail. The hub, a destination and a
// user can each have one. A nil or empty field is not set.
type Policy struct {
	MaxDeliveries      *int           `yaml:"max_deliveries" doc:"How often a message is delivered before it is dead-lettered; 0, the default, is without limit."`
	RedeliveryDelay    *time.Duration `yaml:"redelivery_delay" doc:"How long a message that came back waits before its next delivery. By default it does not wait."`
	RedeliveryBackoff  *float64       `yaml:"redelivery_backoff" doc:"Multiplies the delay after each further failure. The default is 1."`
	MaxRedeliveryDelay *time.Duration `yaml:"max_redelivery_delay" doc:"The longest that back-off makes the delay. The default is 1h."`
	DeadLetter         *DeadLetter    `yaml:"dead_letter" doc:"Where dead letters go, or off to discard them. The default is /queue/dead."`
	DeadLetterOn       []string       `yaml:"dead_letter_on" enum:"not_writable,destination_deleted,deleted" doc:"Further causes of a dead letter: a forbidden send, a destination that is missing or gets deleted, a delete or purge."`
	JoramErrors        *bool          `yaml:"joram_errors" doc:"Gives dead letters Joram's JMS_JORAM_ERROR properties too."`
}

// DeadLetter is a destination for dead letters. The zero value discards them.
type DeadLetter struct{ To message.Destination }

// UnmarshalText reads a destination or "off".
func (d *DeadLetter) UnmarshalText(text []byte) error {
	if *d = (DeadLetter{}); string(text) == "off" {
		return nil
	}
	return d.To.UnmarshalText(text)
}

// MarshalText writes what UnmarshalText reads.
func (d DeadLetter) MarshalText() ([]byte, error) {
	if d == (DeadLetter{}) {
		return []byte("off"), nil
	}
	return d.To.MarshalText()
}

// Validate checks the policy's ranges.
func (p Policy) Validate() error {
	switch {
	case p.MaxDeliveries != nil && (*p.MaxDeliveries < 0 || *p.MaxDeliveries > math.MaxUint16):
		return fmt.Errorf("max_deliveries: must be from 0 to %d", math.MaxUint16)
	case p.RedeliveryBackoff != nil && !(*p.RedeliveryBackoff >= 1):
		return errors.New("redelivery_backoff: must be 1 or more")
	case p.DeadLetter != nil && reserved(p.DeadLetter.To.Key):
		return fmt.Errorf("dead_letter: %s is a reserved name", p.DeadLetter.To)
	}
	return nil
}

// Settings are those of a queue, or of a topic's subscriptions. A nil or empty field is not set.
type Settings struct {
	Policy       `yaml:",inline"`
	MaxMessages  *int64         `yaml:"max_messages" doc:"How many messages may wait, not counting those with a consumer; 0, the default, is without limit."`
	MaxBytes     *int64         `yaml:"max_bytes" setting:"size" doc:"The same limit, on the size of their bodies."`
	WhenFull     string         `yaml:"when_full" enum:"refuse,drop-oldest,dead-letter" doc:"At a limit: refuse the sender (the default), drop the oldest message, or dead-letter the new one."`
	TTL          *time.Duration `yaml:"ttl" doc:"How long a message may wait before it expires; 0, the default, is for ever."`
	Dispatch     string         `yaml:"dispatch" enum:"round-robin,ordered,local-first" doc:"Which consumer gets a message: each in turn (the default), the first with room, or those on the serving node before others."`
	SingleActive *bool          `yaml:"single_active_consumer" doc:"Only one consumer gets messages; the next takes over when it leaves."`
	UnitOfOrder  *bool          `yaml:"unit_of_order" doc:"Only one message of a group is with a consumer at a time."`
	AckTimeout   *time.Duration `yaml:"ack_timeout" doc:"How long a consumer may hold a message before that counts as a failed delivery; 0, the default, is for ever."`

	Arguments  message.Properties `yaml:"arguments" doc:"RabbitMQ's queue arguments, such as x-dead-letter-exchange. The queue then behaves as if an AMQP client had declared it with them."`
	JMSHeaders *bool              `yaml:"jms_headers" doc:"Lets JMSXGroupID and the scheduling headers group and schedule what is sent over AMQP to a queue that was declared over AMQP."`

	Paused            []string `yaml:"paused" enum:"production,insertion,consumption" doc:"What is paused from the start. A resume lifts that until the next start."`
	HighWaterMessages *int64   `yaml:"high_water_messages" doc:"Holding more messages than this counts as unhealthy, and the time spent so is measured. It limits nothing."`
	HighWaterBytes    *int64   `yaml:"high_water_bytes" setting:"size" doc:"The same threshold, on the size of their bodies."`

	Owner string `yaml:"owner" doc:"A user who may audit the destination and track all its messages, without being an administrator."`
	Audit *Keep  `yaml:"audit" doc:"Keeps every message that goes through, for the owner and administrators to search."`
	Track *Keep  `yaml:"track" doc:"Keeps what happens to each message, for its sender, the owner and administrators to look up."`

	Encrypt string `yaml:"encrypt" doc:"Stores bodies encrypted with this one of encryption_keys; off, the default, stores them as they are."`

	// Steps run on a message on its way into the queue, or for a topic once for all its subscriptions.
	Steps Chain `yaml:"-"`
}

// The values of WhenFull and Dispatch that are not the default.
const (
	dropOldest    = "drop-oldest"
	deadLetterNew = "dead-letter"
	ordered       = "ordered"
	localFirst    = "local-first"
)

// Validate checks the settings' ranges.
func (s Settings) Validate() error {
	if s.MaxMessages != nil && *s.MaxMessages < 0 {
		return errors.New("max_messages: must not be negative")
	}
	if s.HighWaterMessages != nil && *s.HighWaterMessages < 0 {
		return errors.New("high_water_messages: must not be negative")
	}
	for _, argument := range s.Arguments {
		if !slices.Contains(queueArguments, argument.Name) {
			return fmt.Errorf("arguments: %.60q is not among %s", argument.Name, strings.Join(queueArguments, ", "))
		}
	}
	if _, fault := parseArguments(s.Arguments); fault != nil {
		return fmt.Errorf("arguments: %w", fault)
	}
	return s.Policy.Validate()
}

// TopicSettings are those of a topic.
type TopicSettings struct {
	Settings         `yaml:",inline"`
	Parent           *message.Destination `yaml:"parent" doc:"A topic whose subscribers get this topic's messages too."`
	SharedWithParent bool                 `yaml:"shared_with_parent" doc:"Those who subscribe to the parent by its name get this topic's messages with read on the parent alone."`
	Retain           *Retention           `yaml:"retain" doc:"Keeps the topic's messages, so that a subscriber can begin at a time or a position."`
}

// Validate checks that the parent is a topic.
func (t TopicSettings) Validate() error {
	if t.Parent != nil && !t.Parent.IsTopic() {
		return fmt.Errorf("parent: %s is not a topic; write /topic/NAME", t.Parent)
	}
	if t.SharedWithParent && t.Parent == nil {
		return errors.New("shared_with_parent: there is no parent beside it")
	}
	return t.Settings.Validate()
}

// ExchangeSettings describe an exchange.
type ExchangeSettings struct {
	Type      string            `yaml:"type" default:"direct" enum:"direct,fanout,topic,headers" doc:"How the exchange routes."`
	Alternate string            `yaml:"alternate" doc:"The name of the exchange that gets what this one cannot route."`
	Delayed   bool              `yaml:"delayed" doc:"Holds a message back for the milliseconds in its x-delay property."`
	Internal  bool              `yaml:"internal" doc:"Takes messages only from other exchanges and as dead letters; nobody can publish to it."`
	Bindings  []BindingSettings `yaml:"bindings" doc:"Where the exchange routes to."`
}

func (x ExchangeSettings) kind() (route.Kind, bool) {
	return route.ParseKind(cmp.Or(x.Type, string(route.Direct)))
}

// BindingSettings describe one binding of an exchange.
type BindingSettings struct {
	To        message.Destination `yaml:"to" setting:"required" doc:"A queue, or /exchange/NAME."`
	Key       string              `yaml:"key" doc:"The routing key, or for a topic exchange its pattern."`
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
	for _, source := range s.sources() {
		switch {
		case source.IsQueue():
			return fmt.Errorf("topic: %s is a queue; write /topic/NAME or /exchange/NAME/KEY", source)
		case reserved(source.Key):
			return fmt.Errorf("topic: %s is a reserved name", source)
		}
	}
	if _, err := s.selector(); err != nil {
		return fmt.Errorf("selector: %w", err)
	}
	return Settings{Arguments: s.Arguments}.Validate()
}

func (s SubscriptionSettings) sources() []message.Destination {
	return (&SubscribeOptions{Source: s.Topic, Also: s.Also}).boundSources()
}

func (s SubscriptionSettings) selector() (*selector.Selector, error) {
	if s.Selector == "" {
		return nil, nil
	}
	return selector.Parse(s.Selector)
}

// Validate checks what no single setting can: names, and how they refer to each other.
func (c HostConfig) Validate() error {
	for name := range c.Queues {
		if err := checkConfiguredName(name); err != nil {
			return fmt.Errorf("queues: %w", err)
		}
	}
	for name, topic := range c.Topics {
		if err := checkConfiguredName(name); err != nil && !c.Community.names(name) {
			return fmt.Errorf("topics: %w", err)
		}
		for range len(c.Topics) {
			if topic.Parent == nil {
				break
			}
			if topic.Parent.Key == name {
				return fmt.Errorf("topics: %q is its own ancestor", name)
			}
			topic = c.Topics[topic.Parent.Key]
		}
	}
	for name, x := range c.Exchanges {
		if err := c.checkExchange(name, x); err != nil {
			return fmt.Errorf("exchanges: %w", err)
		}
	}
	for name, s := range c.Subscriptions {
		if err := c.checkSubscription(name, s); err != nil {
			return fmt.Errorf("subscriptions: %w", err)
		}
	}
	return cmp.Or(checkPolicies("policies", c.Policies, false), checkPolicies("operator_policies", c.OperatorPolicies, true))
}

func (c HostConfig) hasExchange(name string) bool {
	_, configured := c.Exchanges[name]
	_, builtIn := builtInExchanges[name]
	return configured || builtIn
}

func (c HostConfig) checkSubscription(name string, s SubscriptionSettings) error {
	switch err := s.Validate(); {
	case name == "" || len(name) > maxSubscriptionName:
		return fmt.Errorf("the name %.40q must have 1 to %d bytes", name, maxSubscriptionName)
	case err != nil:
		return fmt.Errorf("%q: %w", name, err)
	}
	for _, source := range s.sources() {
		if !c.hasExchange(source.Exchange) {
			return fmt.Errorf("%q is to %s, which is not among the exchanges", name, source)
		}
	}
	return nil
}

func (c HostConfig) checkExchange(name string, x ExchangeSettings) error {
	if err := checkConfiguredName(name); err != nil {
		return err
	}
	kind, known := x.kind()
	if builtIn, found := builtInExchanges[name]; found && builtIn != kind {
		return fmt.Errorf("%q is built in, and its type is %s", name, builtIn)
	} else if found && x.Internal {
		return fmt.Errorf("%q is built in, and cannot be internal", name)
	} else if !known {
		return fmt.Errorf("%q has the unknown type %q", name, x.Type)
	}
	for _, b := range x.Bindings {
		switch {
		case b.User != "" && name != message.TopicExchange:
			return fmt.Errorf("%q has a binding with a user, which only those of %s can have", name, message.TopicExchange)
		case b.To.IsQueue() && reserved(b.To.Key):
			return fmt.Errorf("%q is bound to %s, which is a reserved name", name, b.To)
		case !b.To.IsQueue() && b.To.Key != "":
			return fmt.Errorf("%q is bound to %s, but a binding cannot change the routing key; write /queue/NAME or /exchange/NAME", name, b.To)
		case !b.To.IsQueue() && !c.hasExchange(b.To.Exchange):
			return fmt.Errorf("%q is bound to %s, which is not among the exchanges", name, b.To)
		}
		if err := route.New[int](kind).Add(b.Key, b.Arguments, 0); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	return nil
}

func checkConfiguredName(name string) error {
	switch {
	case name == "" || len(name) > message.MaxNameLength:
		return fmt.Errorf("the name %.40q must have 1 to %d bytes", name, message.MaxNameLength)
	case strings.HasPrefix(name, "/"):
		return fmt.Errorf("write the bare name, without the /queue/, /topic/ or /exchange/ of %q", name)
	case reserved(name):
		return fmt.Errorf("%q is reserved, as are all names that start with %s", name, message.ReservedPrefix)
	}
	return nil
}

func reserved(name string) bool { return strings.HasPrefix(name, message.ReservedPrefix) }
