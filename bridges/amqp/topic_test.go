package amqp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/distribution/sinktest"
)

const topicKeys = `url: "amqp://%s", exchange: amq.topic, routing_key: %s`

func TestTopicConformance(t *testing.T) {
	bridge.ConformTopic(t, func(t *testing.T) bridgetest.Topic {
		hub := bridgetest.NewFarHub(t, policy.Config{})
		keys := fmt.Sprintf(topicKeys, hub.AMQP, "far")
		return hub.Topic(t, "far", keys, keys)
	})
}

func TestAnEditChangesTheBindingsAndKeepsWhatHasCollected(t *testing.T) {
	hub := bridgetest.NewFarHub(t, policy.Config{})
	publish := func(topics ...string) {
		for _, name := range topics {
			hub.Send(&message.Message{Destination: message.Topic(name), Body: []byte(name)})
		}
	}
	const keys = topicKeys + `, bindings: [{exchange: amq.topic, routing_key: kept, arguments: {n: 1}}]`
	in := bridge.StartSource(t, keys, hub.AMQP, "old")
	in.Flow.Stop()
	publish("old")
	bridge.Edit(t, in, keys, hub.AMQP, "new")
	publish("old", "new", "kept")
	bridgetest.Expect(t, in, "old", "new", "kept")
}

func TestAnEncryptedMessagesRefusalShowsItsCode(t *testing.T) {
	hub := bridgetest.NewFarHub(t, policy.Config{Limits: policy.Limits{MaxMessageSize: 1000}})
	bridge.ExpectCode(t, sinktest.Message(strings.Repeat("x", 2000)), "406", `url: "amqp://%s", queue: far`, hub.AMQP)
	bridge.ExpectCode(t, sinktest.Message(""), "312", topicKeys, hub.AMQP, "nobody")
}
