package stomp

import (
	"errors"
	"strings"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/core/message"
)

// Kind holds the key that says what a destination is, if its name does not.
type Kind struct {
	DestinationType string `yaml:"destination_type" enum:"queue,topic" doc:"What the destination is at Artemis; by default a queue, unless its name starts like /topic/ or the flow has a subscription."`
}

func (k Kind) check(destination string) error {
	if k.DestinationType == "queue" && isRouted(destination) || k.DestinationType == "topic" && strings.HasPrefix(destination, "/queue/") {
		return errors.New("destination_type: contradicts the destination's prefix")
	}
	return nil
}

// isRouted reports whether a destination's name says that it is a topic or an exchange.
func isRouted(destination string) bool {
	return bridges.HasTopicPrefix(destination) || strings.HasPrefix(destination, "/exchange/")
}

func (k Kind) isTopic(destination string) bool {
	return k.DestinationType == "topic" || k.DestinationType == "" && isRouted(destination)
}

// routingType is what Artemis must be told. Left to itself it makes a topic, which
// drops what nobody has subscribed to. ADDRESS::QUEUE always leads to that queue.
func (k Kind) routingType(destination string) string {
	switch {
	case k.DestinationType == "" && strings.Contains(destination, "::"):
		return ""
	case k.isTopic(destination):
		return "MULTICAST"
	}
	return "ANYCAST"
}

// addressOf gives the ways of writing one far destination the same form.
func (k Kind) addressOf(destination string, d dialect) message.Destination {
	if queue, found := strings.CutPrefix(destination, "/amq/queue/"); found {
		destination = "/queue/" + queue
	}
	address, err := message.ParseDestination(destination)
	switch {
	case err != nil || d == artemis:
		address.Key, _, _ = strings.Cut(destination, "::")
		if k.isTopic(destination) {
			return message.Topic(address.Key)
		}
		return message.Queue(address.Key)
	case d == rabbitMQ:
		return message.Destination{Exchange: strings.ReplaceAll(address.Exchange, "%2F", "/"), Key: strings.ReplaceAll(address.Key, "%2F", "/")}
	}
	return address
}
