package amqp10

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
)

// Address holds the keys that name a node at the far broker.
type Address struct {
	Destination  string   `yaml:"destination" setting:"required" doc:"The far address, as that broker writes it, such as orders or /queues/orders."`
	Capabilities []string `yaml:"capabilities" doc:"What the address must be; JMS brokers take queue or topic. The default is topic if it starts like topic://, and else queue at Artemis."`
}

func (a *Address) check() error {
	if a.Destination == "" {
		return errors.New("destination: is required")
	}
	return nil
}

func (a *Address) isTopic() bool {
	return slices.Contains(a.Capabilities, "topic") || a.Capabilities == nil && bridges.HasTopicPrefix(a.Destination)
}

// capabilities are those to ask a broker for. Given none, Artemis makes a topic, which
// drops what nobody has subscribed to. ADDRESS::QUEUE always leads to that queue.
func (a *Address) capabilities(s *socket) []string {
	switch {
	case a.Capabilities != nil:
		return a.Capabilities
	case a.isTopic():
		return []string{"topic"}
	case strings.Contains(s.product(), "artemis") && !strings.Contains(a.Destination, "::"):
		return []string{"queue"}
	}
	return nil
}

// addressOf gives the ways of writing one far address the same form.
func (a *Address) addressOf(written string, s *socket) message.Destination {
	if s.isRabbitMQ() {
		kind, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(written, "/amq"), "/"), "/")
		name, key, _ := strings.Cut(rest, "/")
		name, _ = url.PathUnescape(name) // RabbitMQ refuses a bad escape
		key, _ = url.PathUnescape(key)
		switch kind {
		case "queues", "queue":
			return message.Queue(name)
		case "exchanges", "exchange":
			return message.Destination{Exchange: name, Key: key}
		}
	}
	// Artemis and Service Bus write a topic's subscription after its name.
	for _, separator := range [...]string{"::", "/Subscriptions/", "/subscriptions/"} {
		written, _, _ = strings.Cut(written, separator)
	}
	if a.isTopic() {
		return message.Topic(written)
	}
	return message.Queue(written)
}
