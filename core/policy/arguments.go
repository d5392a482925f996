package policy

import (
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// Arguments are the settings that a client gives with a declare, in RabbitMQ's words.
type Arguments struct {
	Settings
	Exchange          *DeadLetterExchange
	deadLetterRefused bool
	unusedFor         time.Duration
	maxPriority       int
	quorum            bool
	maxAge            time.Duration
	consumerTimeout   time.Duration
}

// A DeadLetterExchange is x-dead-letter-exchange, with x-dead-letter-routing-key if HasKey is set.
type DeadLetterExchange struct {
	Name   string
	Key    string
	HasKey bool
}

// QueueArgumentNames are those that the hub acts on. A redeclare must repeat them.
var QueueArgumentNames = []string{
	"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-overflow", "x-max-priority",
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-delivery-limit", "x-single-active-consumer", "x-queue-type",
	"x-consumer-timeout", "x-max-age", "x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes",
}

// MaxSpan, ten years, is RabbitMQ's bound on a time to live.
const MaxSpan = 3650 * 24 * time.Hour

// An ArgumentReader keeps the first fault that it meets.
type ArgumentReader struct {
	Given message.Properties
	Fault *refusal.Error
}

func (r *ArgumentReader) fail(name, want string) {
	if value, _ := r.Given.Get(name); r.Fault == nil {
		r.Fault = refusal.New(refusal.Invalid, "invalid arg '%s': %.60q is not %s", name, value.String(), want)
	}
}

func (r *ArgumentReader) number(name string, least, most int64, want string) *int64 {
	value, found := r.Given.Get(name)
	if !found {
		return nil
	}
	if n, ok := value.Int(); ok && n >= least && n <= most {
		return &n
	}
	r.fail(name, want)
	return nil
}

// Text returns a string argument and whether it is given. If any values are allowed, it has to be one of them.
func (r *ArgumentReader) Text(name string, allowed ...string) (string, bool) {
	value, found := r.Given.Get(name)
	text, ok := value.Text()
	switch {
	case found && (!ok || len(text) > message.MaxNameLength):
		r.fail(name, "a string of up to 255 bytes")
	case found && allowed != nil && !slices.Contains(allowed, text):
		r.fail(name, "supported")
	}
	return text, ok
}

// ParseArguments reads a queue's x- arguments, and returns the first fault among them. It ignores unknown ones.
func ParseArguments(given message.Properties) (Arguments, *refusal.Error) {
	r := ArgumentReader{Given: given}
	a := Arguments{maxPriority: int(ptr.Or(r.number("x-max-priority", 0, math.MaxUint8, "an integer from 0 to 255"), -1))}
	if ms := r.number("x-message-ttl", 0, MaxSpan.Milliseconds(), "an integer of milliseconds, up to ten years"); ms != nil {
		a.TTL = new(time.Duration(*ms) * time.Millisecond)
	}
	a.unusedFor = time.Duration(ptr.Or(r.number("x-expires", 1, MaxSpan.Milliseconds(), "a positive integer of milliseconds, up to ten years"), 0)) * time.Millisecond
	a.MaxMessages = r.number("x-max-length", 0, math.MaxInt64, "an integer of 0 or more")
	a.MaxBytes = r.number("x-max-length-bytes", 0, math.MaxInt64, "an integer of 0 or more")
	// The limit counts redeliveries; a negative one lifts it.
	if limit := r.number("x-delivery-limit", math.MinInt64, math.MaxInt64, "an integer"); limit != nil {
		a.MaxDeliveries = new(int(max(min(*limit, math.MaxUint16-1), -1)) + 1)
	}

	overflow, chosen := r.Text("x-overflow", "drop-head", "reject-publish", "reject-publish-dlx")
	if overflow == "reject-publish" || overflow == "reject-publish-dlx" {
		a.WhenFull, a.deadLetterRefused = "refuse", overflow == "reject-publish-dlx"
	} else if chosen || a.MaxMessages != nil || a.MaxBytes != nil {
		a.WhenFull = DropOldest
	}

	key, hasKey := r.Text("x-dead-letter-routing-key")
	if name, found := r.Text("x-dead-letter-exchange"); found {
		a.Exchange = &DeadLetterExchange{name, key, hasKey}
	} else if hasKey {
		r.fail("x-dead-letter-routing-key", "of any use without x-dead-letter-exchange")
	}
	if value, found := r.Given.Get("x-single-active-consumer"); found {
		on, ok := value.Bool()
		a.SingleActive = &on
		if !ok {
			r.fail("x-single-active-consumer", "a boolean")
		}
	}
	kind, _ := r.Text("x-queue-type", Classic, Quorum, Stream)
	a.quorum, a.maxAge = kind == Quorum, r.age("x-max-age")
	a.consumerTimeout = Milliseconds(ptr.Or(r.number("x-consumer-timeout", 1, math.MaxInt64, "a positive integer of milliseconds"), 0))
	return a, r.Fault
}

// MergeArguments returns first, and those of fallback that it lacks.
func MergeArguments(first, fallback message.Properties) message.Properties {
	merged := slices.Clip(first)
	for _, argument := range fallback {
		if _, given := first.Get(argument.Name); !given {
			merged = append(merged, argument)
		}
	}
	return merged
}

// SameArguments refuses a redeclare that differs in one of the named arguments.
func SameArguments(names []string, current, received message.Properties, kind, name string) *refusal.Error {
	for _, argument := range names {
		if argument == "x-consumer-timeout" || argument == "x-stream-filter-size-bytes" { // RabbitMQ does not compare them
			continue
		}
		was, is := describeArgument(current, argument), describeArgument(received, argument)
		if was != is {
			return Inequivalent(argument, kind, name, is, was)
		}
	}
	return nil
}

func describeArgument(arguments message.Properties, name string) string {
	value, found := arguments.Get(name)
	if !found || name == "x-queue-type" && value.String() == "classic" {
		return "none"
	}
	return "'" + value.String() + "'"
}

// Inequivalent is the refusal of a redeclare that differs, in RabbitMQ's words.
func Inequivalent[T bool | string](argument, kind, name string, received, current T) *refusal.Error {
	return refusal.New(refusal.Invalid, "inequivalent arg '%s' for %s '%s': received %v but current is %v", argument, kind, name, received, current)
}

// Milliseconds returns milliseconds as a duration that cannot overflow.
func Milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, 10*MaxSpan.Milliseconds())) * time.Millisecond
}

// is reports whether a client's arguments lead where a setting does.
func (x *DeadLetterExchange) is(setting *DeadLetter) bool {
	return x != nil && setting != nil && *setting != DeadLetter{} && setting.To == message.Destination{Exchange: x.Name, Key: x.Key}
}

// WithDefaultType adds the virtual host's type of queue to arguments that have none.
func (c *HostConfig) WithDefaultType(arguments message.Properties) message.Properties {
	if c.DefaultQueueType == "" || c.DefaultQueueType == Classic {
		return arguments
	}
	return MergeArguments(arguments, message.Properties{{Name: "x-queue-type", Value: message.String(c.DefaultQueueType)}})
}

// GivesArguments reports whether a queue's own settings have a value for each of these arguments that the hub acts on.
func (c *HostConfig) GivesArguments(queue string, arguments message.Properties) bool {
	own := c.Queues[queue].Arguments
	return len(own) > 0 && !slices.ContainsFunc(arguments, func(argument message.Property) bool {
		_, given := own.Get(argument.Name)
		return !given && slices.Contains(QueueArgumentNames, argument.Name)
	})
}
