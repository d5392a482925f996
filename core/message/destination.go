package message

import (
	"errors"
	"fmt"
	"strings"
)

// Names with a fixed meaning.
const (
	// TopicExchange is the exchange whose routing keys are the topics.
	TopicExchange = "amq.topic"
	// ReservedPrefix starts the names that only the hub may create.
	ReservedPrefix = "sluice."
	// SubscriptionPrefix starts the name of the queue behind /subscription/NAME.
	SubscriptionPrefix = ReservedPrefix + "subscription."
	// MaxNameLength is the longest name or routing key in bytes, as in AMQP.
	MaxNameLength = 255
)

// A Destination is a routing key on an exchange. On the default exchange, whose
// name is empty, the key is a queue's name.
type Destination struct {
	Exchange string
	Key      string
}

// Queue returns the destination /queue/name.
func Queue(name string) Destination { return Destination{Key: name} }

// Topic returns the destination /topic/name.
func Topic(name string) Destination { return Destination{TopicExchange, name} }

// IsQueue reports whether d names a queue.
func (d Destination) IsQueue() bool { return d.Exchange == "" }

// IsTopic reports whether d names a topic.
func (d Destination) IsTopic() bool { return d.Exchange == TopicExchange }

// ParseDestination reads /queue/NAME, /topic/NAME, /exchange/NAME[/KEY],
// /subscription/NAME, or a bare NAME, which is a queue.
func ParseDestination(text string) (Destination, error) {
	d := Queue(text)
	if path, rooted := strings.CutPrefix(text, "/"); rooted {
		kind, name, _ := strings.Cut(path, "/")
		switch {
		case kind != "queue" && kind != "topic" && kind != "exchange" && kind != "subscription":
			return Destination{}, fmt.Errorf("%.80q is not a destination; write /queue/NAME, /topic/NAME or /exchange/NAME/KEY", text)
		case name == "":
			return Destination{}, fmt.Errorf("destination %q has no name", text)
		case kind == "queue":
			d = Queue(name)
		case kind == "topic":
			d = Topic(name)
		case kind == "subscription":
			d = Queue(SubscriptionPrefix + name)
		default:
			d.Exchange, d.Key, _ = strings.Cut(name, "/")
		}
	}
	if d == (Destination{}) {
		return d, errors.New("the destination is empty")
	}
	if len(d.Exchange) > MaxNameLength || len(d.Key) > MaxNameLength {
		return Destination{}, fmt.Errorf("destination %.40q... has a name of over %d bytes", text, MaxNameLength)
	}
	return d, nil
}

// Append appends d as ParseDestination reads it.
func (d Destination) Append(b []byte) []byte {
	switch {
	case d.IsTopic():
		return append(append(b, "/topic/"...), d.Key...)
	case d.IsQueue():
		if name, ok := strings.CutPrefix(d.Key, SubscriptionPrefix); ok {
			return append(append(b, "/subscription/"...), name...)
		}
		return append(append(b, "/queue/"...), d.Key...)
	}
	b = append(append(b, "/exchange/"...), d.Exchange...)
	if d.Key != "" {
		b = append(append(b, '/'), d.Key...)
	}
	return b
}

func (d Destination) String() string { return string(d.Append(nil)) }

// MarshalText implements encoding.TextMarshaler.
func (d Destination) MarshalText() ([]byte, error) { return d.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Destination) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDestination(string(text))
	return err
}
