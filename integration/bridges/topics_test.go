//go:build interop

package bridges_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
	amqpclient "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// rabbitTopic returns a fresh key of an exchange, and an application's queue that is bound to it.
func rabbitTopic(t *testing.T, rabbit *hubtest.Peer, exchange string) (topic bridgetest.Topic, key string) {
	far, key := connect(t, rabbit.AMQPURL()), rand.Text()
	must(0, far.QueueBind(far.declare(key).Name, key, exchange, false, nil))
	return bridgetest.Topic{
		Publish: func(m *message.Message) {
			p := amqpclient.Publishing{Body: m.Body, DeliveryMode: amqpclient.Persistent, Headers: amqpclient.Table{}}
			for _, each := range m.Properties {
				p.Headers[each.Name] = each.Value.String()
			}
			// RabbitMQ says no if a temporary queue is going just then, though the others have the message.
			must(far.PublishWithDeferredConfirm(exchange, key, false, false, p)).Wait()
		},
		Next: func() *message.Message {
			d := far.receive(key)
			m := &message.Message{Body: d.Body}
			for name, value := range d.Headers {
				m.Properties.Set(name, message.String(fmt.Sprint(value)))
			}
			return m
		},
	}, key
}

func withRabbitTopics(t *testing.T, rabbit *hubtest.Peer) {
	overAMQP := `url: "amqp://` + rabbit.Addr("amqp") + `", exchange: amq.direct, routing_key: %s`
	overSTOMP := `url: "stomp://guest:guest@` + rabbit.Addr("stomp") + `", destination: `
	for name, way := range map[string]struct {
		reader
		exchange string
	}{
		"amqp":           {reader{amqpBridge, overAMQP}, "amq.direct"},
		"stomp topic":    {reader{stompBridge, overSTOMP + "/topic/%s"}, "amq.topic"},
		"stomp exchange": {reader{stompBridge, overSTOMP + "/exchange/amq.direct/%s"}, "amq.direct"},
	} {
		start := func(t *testing.T) bridgetest.Topic {
			topic, key := rabbitTopic(t, rabbit, way.exchange)
			topic.From, topic.To = fmt.Sprintf(way.keys, key), fmt.Sprintf(way.keys, key)
			return topic
		}
		t.Run(name, func(t *testing.T) { way.ConformTopic(t, start) })
		t.Run(name+" follows an edit", func(t *testing.T) { followAnEdit(t, way.Bridge, start(t), start(t)) })
	}

	overAMQP10 := `url: "amqp10://guest:guest@` + rabbit.Addr("amqp") + `", destination: `
	t.Run("amqp10 both ways", func(t *testing.T) {
		topic, key := rabbitTopic(t, rabbit, "amq.direct")
		far := connect(t, rabbit.AMQPURL())
		must(0, far.QueueBind(far.declare("hub."+key).Name, key, "amq.direct", false, nil))
		topic.From, topic.To = overAMQP10+"/queues/hub."+key, overAMQP10+"/exchanges/amq.direct/"+key
		amqp10Bridge.TopicBothWays(t, topic)
	})
	t.Run("amqp10 says that it cannot be durable", func(t *testing.T) {
		awaitError(t, amqp10Bridge.StartSourceWithoutWaiting(t, "%s", overAMQP10+"/topic/news").Flow, "keeps no subscription")
	})
}

func followAnEdit(t *testing.T, b bridgetest.Bridge, old, edited bridgetest.Topic) {
	in := b.StartSource(t, "%s", old.From)
	b.Edit(t, in, "%s", edited.From)
	old.Publish(sinktest.Message("old"))
	edited.Publish(sinktest.Message("new"))
	bridgetest.Expect(t, in, "new")
}

func withActiveMQTopics(t *testing.T, active *hubtest.Peer) {
	start := func(t *testing.T) bridgetest.Topic {
		return bridgetest.STOMPTopic(t, active.Addr("stomp"), "/topic/"+rand.Text())
	}
	stompBridge.ConformTopic(t, start)
	t.Run("an edit is followed", func(t *testing.T) { followAnEdit(t, stompBridge, start(t), start(t)) })
	t.Run("a virtual topic both ways", func(t *testing.T) {
		topic := bridgetest.STOMPTopic(t, active.Addr("stomp"), "/topic/VirtualTopic.news")
		topic.From = strings.Replace(topic.From, "/topic/", "/queue/Consumer.hub.", 1)
		stompBridge.TopicBothWays(t, topic)
	})
	t.Run("advisories, which cannot be durable, are subscribed to", func(t *testing.T) {
		stompBridge.StartSource(t, `url: "stomp://%s", destination: /topic/ActiveMQ.Advisory.Connection`, active.Addr("stomp"))
	})
}

func TestArtemisOverAMQP10(t *testing.T) {
	address := hubtest.FreeAddr(t)
	peer := hubtest.Spawn(t, exec.Command("/usr/bin/python3", "-u", "testdata/artemis.py", address))
	peer.AwaitLog("listening")
	keys := `url: "amqp10://` + address + `", destination: %s`

	t.Run("a bare name is a queue", func(t *testing.T) {
		amqp10Bridge.StartSink(t, keys, "first.sent").Deliver(sinktest.Message("kept"))
		bridgetest.Expect(t, amqp10Bridge.StartSource(t, keys, "first.sent"), "kept")
		in := amqp10Bridge.StartSource(t, keys, "first.read")
		amqp10Bridge.StartSink(t, keys+", capabilities: [queue]", "first.read").Deliver(sinktest.Message("seen"))
		bridgetest.Expect(t, in, "seen")
	})
	t.Run("topics", func(t *testing.T) {
		amqp10Bridge.ConformTopic(t, func(t *testing.T) bridgetest.Topic { return amqp10Topic(t, address, "topic://"+rand.Text()) })
	})
	t.Run("a full disk is an outage", func(t *testing.T) {
		full := func() *message.Message {
			return sinktest.Message("", "fail", "AMQ229119: Free storage space is at 1MB of 9GB total.")
		}
		out := amqp10Bridge.StartSink(t, keys, "any")
		out.Send(full())
		bridgetest.AwaitStatus(t, out.Flow, "refusals", func(s flow.Status) bool { return s.Failures > 2 || s.DeadLetters > 0 })
		if s := out.Flow.Status(); s.DeadLetters > 0 {
			t.Errorf("the flow is %+v", s)
		}
		amqp10Bridge.ExpectCode(t, full(), "failed", keys, "any")
	})
}

func amqp10Topic(t *testing.T, address, name string) bridgetest.Topic {
	conn := must(goamqp.Dial(t.Context(), "amqp://"+address, &goamqp.ConnOptions{SASLType: goamqp.SASLTypeAnonymous()}))
	t.Cleanup(func() { _ = conn.Close() })
	session := must(conn.NewSession(t.Context(), nil))
	receiver := must(session.NewReceiver(t.Context(), name, &goamqp.ReceiverOptions{Credit: 100}))
	sender := must(session.NewSender(t.Context(), name, nil))
	keys := fmt.Sprintf(`url: "amqp10://%s", destination: %q`, address, name)
	return bridgetest.Topic{
		From: keys, To: keys,
		Publish: func(m *message.Message) {
			out := &goamqp.Message{Data: [][]byte{m.Body}, ApplicationProperties: map[string]any{}}
			for _, p := range m.Properties {
				out.ApplicationProperties[p.Name] = p.Value.String()
			}
			must(0, sender.Send(t.Context(), out, nil))
		},
		Next: func() *message.Message {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			in := must(receiver.Receive(ctx, nil))
			m := &message.Message{Body: in.GetData()}
			for name, value := range in.ApplicationProperties {
				m.Properties.Set(name, message.String(fmt.Sprint(value)))
			}
			return m
		},
	}
}
