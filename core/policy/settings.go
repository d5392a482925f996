package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
)

// A FailurePolicy says what happens to messages that fail. The hub, a destination and a
// user can each have one. A nil or empty field is not set.
type FailurePolicy struct {
	MaxDeliveries      *int           `yaml:"max_deliveries" doc:"How often a message is delivered before it is dead-lettered; 0, the default, is without limit."`
	RedeliveryDelay    *time.Duration `yaml:"redelivery_delay" doc:"How long a message that came back waits before its next delivery. By default it does not wait."`
	RedeliveryBackoff  *float64       `yaml:"redelivery_backoff" doc:"Multiplies the delay after each further failure. The default is 1."`
	MaxRedeliveryDelay *time.Duration `yaml:"max_redelivery_delay" doc:"The longest that back-off makes the delay. The default is 1h."`
	DeadLetter         *DeadLetter    `yaml:"dead_letter" doc:"Where dead letters go, or off to discard them. The default is /queue/dead."`
	DeadLetterOn       []string       `yaml:"dead_letter_on" enum:"not_writable,destination_deleted,deleted" doc:"Further causes of a dead letter: a forbidden send, a destination that is missing or gets deleted, a delete or purge."`
	JoramErrors        *bool          `yaml:"joram_errors" doc:"Gives dead letters Joram's JMS_JORAM_ERROR properties too."`
}

// Validate checks the policy's ranges.
func (p FailurePolicy) Validate() error {
	switch {
	case p.MaxDeliveries != nil && (*p.MaxDeliveries < 0 || *p.MaxDeliveries > math.MaxUint16):
		return fmt.Errorf("max_deliveries: must be from 0 to %d", math.MaxUint16)
	case p.RedeliveryBackoff != nil && !(*p.RedeliveryBackoff >= 1):
		return errors.New("redelivery_backoff: must be 1 or more")
	case p.DeadLetter != nil && naming.IsReserved(p.DeadLetter.To.Key):
		return fmt.Errorf("dead_letter: %s is a reserved name", p.DeadLetter.To)
	}
	return nil
}

// Or returns p with the fields that it does not set taken from fallback.
func (p FailurePolicy) Or(fallback FailurePolicy) FailurePolicy {
	if p.DeadLetterOn == nil {
		p.DeadLetterOn = fallback.DeadLetterOn
	}
	return FailurePolicy{
		MaxDeliveries:      cmp.Or(p.MaxDeliveries, fallback.MaxDeliveries),
		RedeliveryDelay:    cmp.Or(p.RedeliveryDelay, fallback.RedeliveryDelay),
		RedeliveryBackoff:  cmp.Or(p.RedeliveryBackoff, fallback.RedeliveryBackoff),
		MaxRedeliveryDelay: cmp.Or(p.MaxRedeliveryDelay, fallback.MaxRedeliveryDelay),
		DeadLetter:         cmp.Or(p.DeadLetter, fallback.DeadLetter),
		DeadLetterOn:       p.DeadLetterOn,
		JoramErrors:        cmp.Or(p.JoramErrors, fallback.JoramErrors),
	}
}

// Delay returns how long a message waits after its nth failure.
func (p FailurePolicy) Delay(failures int) time.Duration {
	first := ptr.Or(p.RedeliveryDelay, 0)
	if first <= 0 {
		return 0
	}
	grown := float64(first) * math.Pow(ptr.Or(p.RedeliveryBackoff, 1), float64(failures-1))
	return time.Duration(min(grown, float64(ptr.Or(p.MaxRedeliveryDelay, max(first, time.Hour)))))
}

// AsksFor reports whether dead_letter_on lists a reason.
func (p FailurePolicy) AsksFor(r Reason) bool { return slices.Contains(p.DeadLetterOn, r.String()) }

// DeadLetter is a destination for dead letters. The zero value discards them.
type DeadLetter struct{ To message.Destination }

// UnmarshalText reads a destination or "off".
func (d *DeadLetter) UnmarshalText(text []byte) error {
	*d = DeadLetter{}
	if string(text) == "off" {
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

// IsExchange reports whether a setting names an exchange, not a queue or one topic.
func (d *DeadLetter) IsExchange() bool {
	return d != nil && !d.To.IsQueue() && (!d.To.IsTopic() || d.To.Key == "")
}

// Settings are those of a queue, or of a topic's subscriptions. A nil or empty field is not set.
type Settings struct {
	FailurePolicy `yaml:",inline"`
	MaxMessages   *int64         `yaml:"max_messages" doc:"How many messages may wait, not counting those with a consumer; 0, the default, is without limit."`
	MaxBytes      *int64         `yaml:"max_bytes" setting:"size" doc:"The same limit, on the size of their bodies."`
	WhenFull      string         `yaml:"when_full" enum:"refuse,drop-oldest,dead-letter" doc:"At a limit: refuse the sender (the default), drop the oldest message, or dead-letter the new one."`
	TTL           *time.Duration `yaml:"ttl" doc:"How long a message may wait before it expires; 0, the default, is for ever."`
	Dispatch      string         `yaml:"dispatch" enum:"round-robin,ordered,local-first" doc:"Which consumer gets a message: each in turn (the default), the first with room, or those on the serving node before others."`
	SingleActive  *bool          `yaml:"single_active_consumer" doc:"Only one consumer gets messages; the next takes over when it leaves."`
	UnitOfOrder   *bool          `yaml:"unit_of_order" doc:"Only one message of a group is with a consumer at a time."`
	AckTimeout    *time.Duration `yaml:"ack_timeout" doc:"How long a consumer may hold a message before that counts as a failed delivery; 0, the default, is for ever."`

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
	Steps pipeline.Chain `yaml:"-"`
}

// Validate checks the settings' ranges.
func (s Settings) Validate() error {
	if s.MaxMessages != nil && *s.MaxMessages < 0 {
		return errors.New("max_messages: must not be negative")
	}
	if s.HighWaterMessages != nil && *s.HighWaterMessages < 0 {
		return errors.New("high_water_messages: must not be negative")
	}
	for _, argument := range s.Arguments {
		if !slices.Contains(QueueArgumentNames, argument.Name) {
			return fmt.Errorf("arguments: %.60q is not among %s", argument.Name, strings.Join(QueueArgumentNames, ", "))
		}
	}
	if _, fault := ParseArguments(s.Arguments); fault != nil {
		return fmt.Errorf("arguments: %w", fault)
	}
	if fault := s.checkType(); fault != nil {
		return fmt.Errorf("arguments: %w", fault)
	}
	return s.FailurePolicy.Validate()
}

// Or returns s with the fields that it does not set taken from fallback.
func (s Settings) Or(fallback Settings) Settings {
	if s.Steps == nil {
		s.Steps = fallback.Steps
	}
	if s.Paused == nil {
		s.Paused = fallback.Paused
	}
	return Settings{
		FailurePolicy:     s.FailurePolicy.Or(fallback.FailurePolicy),
		Owner:             cmp.Or(s.Owner, fallback.Owner),
		MaxMessages:       cmp.Or(s.MaxMessages, fallback.MaxMessages),
		MaxBytes:          cmp.Or(s.MaxBytes, fallback.MaxBytes),
		WhenFull:          cmp.Or(s.WhenFull, fallback.WhenFull),
		TTL:               cmp.Or(s.TTL, fallback.TTL),
		Dispatch:          cmp.Or(s.Dispatch, fallback.Dispatch),
		SingleActive:      cmp.Or(s.SingleActive, fallback.SingleActive),
		UnitOfOrder:       cmp.Or(s.UnitOfOrder, fallback.UnitOfOrder),
		AckTimeout:        cmp.Or(s.AckTimeout, fallback.AckTimeout),
		Audit:             cmp.Or(s.Audit, fallback.Audit),
		Track:             cmp.Or(s.Track, fallback.Track),
		Arguments:         MergeArguments(s.Arguments, fallback.Arguments),
		JMSHeaders:        cmp.Or(s.JMSHeaders, fallback.JMSHeaders),
		Paused:            s.Paused,
		Steps:             s.Steps,
		Encrypt:           cmp.Or(s.Encrypt, fallback.Encrypt),
		HighWaterMessages: cmp.Or(s.HighWaterMessages, fallback.HighWaterMessages),
		HighWaterBytes:    cmp.Or(s.HighWaterBytes, fallback.HighWaterBytes),
	}
}

// The values of WhenFull and Dispatch that are not the default.
const (
	DropOldest    = "drop-oldest"
	DeadLetterNew = "dead-letter"
	Ordered       = "ordered"
	LocalFirst    = "local-first"
)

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
	return cmp.Or(checkNoStream(t.Arguments), t.Settings.Validate())
}

// NoEncryption is the value of Settings.Encrypt that overrides a pattern or the defaults.
const NoEncryption = "off"

// Keep bounds a record. The oldest part goes when either bound is passed.
type Keep struct {
	For      time.Duration `yaml:"for" doc:"How long each entry is kept."`
	MaxBytes int64         `yaml:"max_bytes" setting:"size" doc:"How much is kept, counting headers and bodies. The oldest entries go first."`
}

// Validate insists on a bound.
func (k Keep) Validate() error {
	switch {
	case k.For < 0 || k.MaxBytes < 0:
		return errors.New("for and max_bytes must not be negative")
	case k == Keep{}:
		return errors.New("say how much to keep: give for, max_bytes or both")
	}
	return nil
}

// Tighter reports whether k would drop anything that other keeps.
func (k Keep) Tighter(other Keep) bool {
	return k.For != 0 && (other.For == 0 || k.For < other.For) || k.MaxBytes != 0 && (other.MaxBytes == 0 || k.MaxBytes < other.MaxBytes)
}

// Retention is how a topic retains its messages.
type Retention struct {
	Keep `yaml:",inline"`
	Mode string `yaml:"mode" enum:"push,pull" doc:"With pull, a subscriber gets messages only when it asks for them. By default push, or what was chosen at run time."`
}

// The values of Retention.Mode.
const (
	PushMode = "push"
	PullMode = "pull"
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
