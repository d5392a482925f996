package broker

import (
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// arguments are the settings that a client gives with a declare, in RabbitMQ's words.
type arguments struct {
	Settings
	exchange          *deadExchange
	deadLetterRefused bool
	unusedFor         time.Duration
	maxPriority       int
	quorum            bool
	consumerTimeout   time.Duration
}

type deadExchange struct {
	name   string
	key    string
	hasKey bool
}

// queueArguments are those that the hub acts on. A redeclare must repeat them.
var queueArguments = []string{
	"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-overflow", "x-max-priority",
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-delivery-limit", "x-single-active-consumer", "x-queue-type",
	"x-consumer-timeout",
}

// maxSpan, ten years, is RabbitMQ's bound on a time to live.
const maxSpan = 3650 * 24 * time.Hour

// An argumentReader keeps the first fault that it meets.
type argumentReader struct {
	given message.Properties
	fault *Error
}

func (r *argumentReader) fail(name, want string) {
	if value, _ := r.given.Get(name); r.fault == nil {
		r.fault = refuse(Invalid, "invalid arg '%s': %.60q is not %s", name, value.String(), want)
	}
}

func (r *argumentReader) number(name string, least, most int64, want string) *int64 {
	value, found := r.given.Get(name)
	if !found {
		return nil
	}
	if n, ok := value.Int(); ok && n >= least && n <= most {
		return &n
	}
	r.fail(name, want)
	return nil
}

func (r *argumentReader) text(name string, allowed ...string) (string, bool) {
	value, found := r.given.Get(name)
	text, ok := value.Text()
	switch {
	case found && (!ok || len(text) > message.MaxNameLength):
		r.fail(name, "a string of up to 255 bytes")
	case found && allowed != nil && !slices.Contains(allowed, text):
		r.fail(name, "supported")
	}
	return text, ok
}

func parseArguments(given message.Properties) (arguments, *Error) {
	r := argumentReader{given: given}
	a := arguments{maxPriority: int(valueOr(r.number("x-max-priority", 0, math.MaxUint8, "an integer from 0 to 255"), -1))}
	if ms := r.number("x-message-ttl", 0, maxSpan.Milliseconds(), "an integer of milliseconds, up to ten years"); ms != nil {
		a.TTL = new(time.Duration(*ms) * time.Millisecond)
	}
	a.unusedFor = time.Duration(valueOr(r.number("x-expires", 1, maxSpan.Milliseconds(), "a positive integer of milliseconds, up to ten years"), 0)) * time.Millisecond
	a.MaxMessages = r.number("x-max-length", 0, math.MaxInt64, "an integer of 0 or more")
	a.MaxBytes = r.number("x-max-length-bytes", 0, math.MaxInt64, "an integer of 0 or more")
	// The limit counts redeliveries; a negative one lifts it.
	if limit := r.number("x-delivery-limit", math.MinInt64, math.MaxInt64, "an integer"); limit != nil {
		a.MaxDeliveries = new(int(max(min(*limit, math.MaxUint16-1), -1)) + 1)
	}

	overflow, chosen := r.text("x-overflow", "drop-head", "reject-publish", "reject-publish-dlx")
	if overflow == "reject-publish" || overflow == "reject-publish-dlx" {
		a.WhenFull, a.deadLetterRefused = "refuse", overflow == "reject-publish-dlx"
	} else if chosen || a.MaxMessages != nil || a.MaxBytes != nil {
		a.WhenFull = dropOldest
	}

	key, hasKey := r.text("x-dead-letter-routing-key")
	if name, found := r.text("x-dead-letter-exchange"); found {
		a.exchange = &deadExchange{name, key, hasKey}
	} else if hasKey {
		r.fail("x-dead-letter-routing-key", "of any use without x-dead-letter-exchange")
	}
	if value, found := r.given.Get("x-single-active-consumer"); found {
		on, ok := value.Bool()
		if a.SingleActive = &on; !ok {
			r.fail("x-single-active-consumer", "a boolean")
		}
	}
	kind, _ := r.text("x-queue-type", "classic", "quorum")
	a.quorum = kind == "quorum"
	a.consumerTimeout = span(valueOr(r.number("x-consumer-timeout", 1, math.MaxInt64, "a positive integer of milliseconds"), 0))
	return a, r.fault
}

// mergeArguments returns first, and those of fallback that it lacks.
func mergeArguments(first, fallback message.Properties) message.Properties {
	merged := slices.Clip(first)
	for _, argument := range fallback {
		if _, given := first.Get(argument.Name); !given {
			merged = append(merged, argument)
		}
	}
	return merged
}

// sameArguments refuses a redeclare that differs in one of the named arguments.
func sameArguments(names []string, current, received message.Properties, kind, name string) *Error {
	for _, argument := range names {
		if argument == "x-consumer-timeout" { // RabbitMQ does not compare it
			continue
		}
		was, is := describeArgument(current, argument), describeArgument(received, argument)
		if was != is {
			return inequivalent(argument, kind, name, is, was)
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

func inequivalent[T bool | string](argument, kind, name string, received, current T) *Error {
	return refuse(Invalid, "inequivalent arg '%s' for %s '%s': received %v but current is %v", argument, kind, name, received, current)
}
