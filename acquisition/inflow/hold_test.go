package inflow_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/step"
)

var news = message.Topic("news")

// subscribe returns the queue of a new subscription to news.
func (b *bench) subscribe(condition string) message.Destination {
	b.t.Helper()
	picks, err := selector.Parse(condition)
	if err == nil {
		err = b.Hub.Session().DeclareSubscription(broker.SubscribeOptions{Source: news, Name: "reader", Durable: true, Selector: picks})
	}
	if err != nil {
		b.t.Fatal(err)
	}
	return message.Queue(message.SubscriptionPrefix + "reader")
}

func TestWithNoSubscriberNothingIsFetchedUntilOneComes(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.Options.To, b.from.After, b.from.Every = news, "delete", new(day)
		b.put("a")
		b.Start()
		b.pass(time.Hour)
		if s := b.Flow.Status(); b.snapshot().fetched != 0 || !strings.Contains(s.Error, "no subscriber") || !s.LastSuccess.IsZero() {
			b.t.Fatalf("%d fetched; the flow is %+v", b.snapshot().fetched, s)
		}
		b.Options.To = b.subscribe("name IS NOT NULL")
		b.pass(time.Second)
		b.expect("a")
	})
}

func TestAnItemThatNoSubscriberWantsIsADeadLetterAndBlocksNothing(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		reader := b.subscribe("name = 'b'")
		b.Options.To, b.from.After = news, "delete"
		b.put("a", "b")
		b.Start()
		b.pass(time.Second)
		letters := b.drain(dead)
		if len(b.drain(reader)) != 1 || len(letters) != 1 || !strings.Contains(sourcetest.Property(letters[0], message.DeadDetailProperty), "no subscriber wants it") {
			b.t.Fatalf("the dead letters are %v; the flow is %+v", letters, b.Flow.Status())
		}
	})
}

func TestStepsMayDropOrRedirectWhatHasNoSubscriberAndTheRestWaits(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		elsewhere := b.Options.To
		b.SetSteps(step.Func(func(_ context.Context, m *message.Message) ([]*message.Message, error) {
			switch string(m.Body) {
			case "dropped":
				return nil, nil
			case "redirected":
				m.Destination = elsewhere
			}
			return step.Pass(m)
		}))
		b.Options.To, b.from.After = news, "delete"
		b.put("dropped", "redirected")
		b.Start()
		b.pass(time.Second)
		b.put("unheard")
		b.pass(time.Hour)
		if len(b.drain(elsewhere)) != 1 || len(b.snapshot().items) != 1 || !strings.Contains(b.Flow.Status().Error, "no subscriber") {
			b.t.Fatalf("the far end has %v; the flow is %+v", b.snapshot().items, b.Flow.Status())
		}
		b.Options.To = b.subscribe("name IS NOT NULL")
		b.pass(time.Second)
		b.expect("unheard")
	})
}

func TestAHeadersExchangeHasASubscriberIfItHasABinding(t *testing.T) {
	binding := broker.BindingSettings{To: message.Queue("taken"), Arguments: message.Properties{{Name: "name", Value: message.String("a")}}}
	exchanges := map[string]broker.ExchangeSettings{"by-name": {Type: "headers", Bindings: []broker.BindingSettings{binding}}}
	onBench(t, broker.Config{Hosts: map[string]broker.HostConfig{broker.DefaultHost: {Exchanges: exchanges}}}, func(b *bench) {
		b.Options.To, b.from.After = message.Destination{Exchange: "by-name"}, "delete"
		b.put("a")
		b.Start()
		b.Options.To = binding.To
		b.expect("a")
	})
}
