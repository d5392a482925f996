package bridgetest

import (
	"slices"
	"testing"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/distribution/sinktest"
)

// A Topic is a fresh topic at a far broker, with an application that publishes and subscribes there.
type Topic struct {
	// From and To are the keys of a flow's remote end.
	From, To string
	// Publish returns once the broker has the message, of which the body and the properties count.
	Publish func(*message.Message)
	// Next waits for the application's next message.
	Next func() *message.Message
	// NeverDurable says that the broker keeps nothing for an absent subscriber,
	// and Lasting that it always does, so that there is no setting durable.
	NeverDurable, AlwaysDurable bool
}

// ConformTopic runs the cases that every bridge passes with a far topic.
func (b Bridge) ConformTopic(t *testing.T, start func(*testing.T) Topic) {
	for name, test := range map[string]func(*testing.T, Topic){
		"what is sent during a restart arrives":        b.topicSurvivesARestart,
		"no two flows share a subscription":            b.topicIsNotShared,
		"durable false removes it":                     b.topicCanBeNonDurable,
		"an echo that has waited is dropped":           b.echoSurvivesARestart,
		"removal loses nothing, and ends an empty one": b.topicIsRetired,
		"both ways each has a message once":            b.TopicBothWays,
	} {
		t.Run(name, func(t *testing.T) { test(t, start(t)) })
	}
}

// Expect takes those bodies from a flow's target.
func Expect(t testing.TB, in *sourcetest.Harness, bodies ...string) {
	t.Helper()
	if got := Bodies(in.Receive(len(bodies))); !slices.Equal(got, bodies) {
		t.Fatalf("got %.100q, want %.100q", got, bodies)
	}
}

// Edit gives a flow other keys, as a reload does, and returns once it has subscribed.
func (b Bridge) Edit(t testing.TB, in *sourcetest.Harness, format string, args ...any) {
	t.Helper()
	in.Flow.Stop()
	in.Options.From = b.From(t, format, args...)
	in.Start().Poll()
}

func (b Bridge) topicSurvivesARestart(t *testing.T, far Topic) {
	if far.NeverDurable {
		t.Skip("the broker keeps nothing")
	}
	in := b.StartSource(t, "%s", far.From)
	in.Crash()
	far.Publish(sinktest.Message("meanwhile"))
	in.Start().Poll()
	far.Publish(sinktest.Message("afterwards"))
	Expect(t, in, "meanwhile", "afterwards")
}

func (b Bridge) topicIsNotShared(t *testing.T, far Topic) {
	flows := []*sourcetest.Harness{b.StartSource(t, "%s", far.From), b.StartSource(t, "%s", far.From)}
	for _, name := range []string{"a.b", "a_b"} {
		beside := sourcetest.NewHarness(t, b.Source, b.From(t, "%s", far.From), policy.Config{})
		beside.Hub, beside.Options.Name, beside.Options.To = flows[0].Hub, name, message.Queue(name)
		beside.Start().Poll()
		flows = append(flows, beside)
	}
	far.Publish(sinktest.Message("one"))
	far.Publish(sinktest.Message("two"))
	for _, in := range flows {
		Expect(t, in, "one", "two")
	}
}

func (b Bridge) topicCanBeNonDurable(t *testing.T, far Topic) {
	if far.NeverDurable || far.AlwaysDurable {
		t.Skip("the broker gives no choice")
	}
	in := b.StartSource(t, "%s", far.From)
	b.Edit(t, in, "%s, durable: false", far.From)
	far.Publish(sinktest.Message("connected"))
	Expect(t, in, "connected")
	in.Flow.Stop()
	far.Publish(sinktest.Message("away"))
	b.Edit(t, in, "%s", far.From)
	far.Publish(sinktest.Message("back"))
	Expect(t, in, "back")
}

func (b Bridge) topicIsRetired(t *testing.T, far Topic) {
	if far.NeverDurable || far.AlwaysDurable {
		t.Skip("the flow has no subscription that it could end")
	}
	in := b.StartSource(t, "%s", far.From)
	in.Flow.Stop()
	far.Publish(sinktest.Message("collected"))
	in.Flow.Removed()
	in.Start()
	Expect(t, in, "collected")

	in.Flow.Stop()
	in.Flow.Removed()
	far.Publish(sinktest.Message("removed"))
	in.Start().Poll()
	far.Publish(sinktest.Message("back"))
	Expect(t, in, "back")
}

// bothWays starts a flow each way between a destination of one hub and the far broker.
func (b Bridge) bothWays(t *testing.T, here message.Destination, from, to string) (*sourcetest.Harness, *flow.Flow) {
	in := sourcetest.NewHarness(t, b.Source, b.From(t, "%s", from), policy.Config{})
	in.Options.To = here
	in.Start().Poll()
	out := sinktest.NewHarness(t, b.Sink, b.To(t, "%s", to))
	out.Hub, out.Options.Name, out.Options.From = in.Hub, "out", here
	return in, out.Start()
}

// Subscribe returns the queue of a new subscription to a hub's topic.
func Subscribe(t testing.TB, hub *brokertest.Hub, topic message.Destination) message.Destination {
	session := hub.Session()
	defer session.Conn().Close()
	if err := session.DeclareSubscription(declare.Subscription{Source: topic, Name: "application", Durable: true}); err != nil {
		t.Fatal(err)
	}
	return message.Queue(message.SubscriptionPrefix + "application")
}

// TopicBothWays is the case of ConformTopic that needs no subscription of the flow's own.
// Each step waits on both sides, so a copy too many shows in a later one.
func (b Bridge) TopicBothWays(t *testing.T, far Topic) {
	news := message.Topic("news")
	in, out := b.bothWays(t, news, far.From, far.To)
	AwaitStatus(t, out, "its subscription", func(flow.Status) bool {
		return in.Hub.Destination(message.Queue(message.SubscriptionPrefix+"flow.out")).Consumers > 0
	})
	application := Subscribe(t, in.Hub, news)
	publishHere := func(m *message.Message) {
		m.Destination = news
		in.Hub.Send(m)
	}
	step := func(publish func(*message.Message), body string, properties message.Properties) (here, there *message.Message) {
		t.Helper()
		publish(&message.Message{Body: []byte(body), Properties: slices.Clone(properties)})
		here, there = in.Hub.Receive(application, 1)[0], far.Next()
		if string(here.Body) != body || string(there.Body) != body {
			t.Fatalf("after %q the subscriber here has %q, and the one there %q", body, here.Body, there.Body)
		}
		return here, there
	}
	here, _ := step(far.Publish, "from there", nil)
	step(publishHere, "from there", here.Properties)
	_, there := step(publishHere, "question", message.Properties{{Name: "state", Value: message.String("open")}})
	step(far.Publish, "answer with the same headers", there.Properties)
	step(far.Publish, "question", there.Properties)
	in.Flow.Stop()
	in.Start().Poll()
	step(far.Publish, "question", there.Properties)
	there.Properties.Set("state", message.String("done"))
	step(far.Publish, "question", there.Properties)
	step(far.Publish, "last from there", nil)
	step(publishHere, "last from here", nil)
}

func (b Bridge) echoSurvivesARestart(t *testing.T, far Topic) {
	if far.NeverDurable {
		t.Skip("the broker keeps nothing")
	}
	news := message.Topic("news")
	in, _ := b.bothWays(t, news, far.From, far.To)
	application := Subscribe(t, in.Hub, news)
	in.Flow.Stop()
	in.Hub.Send(&message.Message{Destination: news, Body: []byte("from here")})
	far.Next()
	far.Publish(sinktest.Message("from there"))
	in.Start()
	if got := Bodies(in.Hub.Receive(application, 2)); !slices.Equal(got, []string{"from here", "from there"}) {
		t.Errorf("the subscriber here has %q", got)
	}
}

// Each message comes to rest in the hub's queue, where its consumers find it.
func (b Bridge) queueBothWays(t *testing.T, from, to string, far Queue) {
	work := message.Queue("work")
	in, out := b.bothWays(t, work, from, to)
	in.Hub.Send(&message.Message{Destination: work, Body: []byte("from here")})
	far.Add("from there")
	const laps = 3 // one of them takes two
	in.Await("the messages to come to rest", func(s flow.Status) bool {
		return s.Messages > laps+1 || s.Messages == laps+1 && out.Status().Messages >= laps && in.Waiting() == 2
	})
	in.Flow.Stop()
	in.Hub.Send(&message.Message{Destination: work, Body: []byte("past them")})
	AwaitStatus(t, out, "the next message to go", func(s flow.Status) bool { return s.Messages > laps })
	out.Stop()
	if s := out.Status(); s.Messages != laps+1 || s.DeadLetters > 0 {
		t.Fatalf("the outward flow is %+v", s)
	}
	if got := slices.Sorted(slices.Values(Bodies(in.Receive(2)))); !slices.Equal(got, []string{"from here", "from there"}) {
		t.Errorf("the hub has %q", got)
	}
}

// Topic returns a topic of the far hub, which a flow reaches by those keys.
func (h *FarHub) Topic(t testing.TB, name, from, to string) Topic {
	topic := message.Topic(name)
	application := Subscribe(t, h.Hub, topic)
	return Topic{
		From: from, To: to,
		Publish: func(m *message.Message) {
			m.Destination = topic
			h.Send(m)
		},
		Next: func() *message.Message { return h.Receive(application, 1)[0] },
	}
}
