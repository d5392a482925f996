package inflow_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

func TestAPauseOutlastsTheScheduleAndTriggersButNotRunNow(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.Every, b.settings.Trigger = new(time.Minute), &trigger
		b.down["a"], b.pause = true, map[string]time.Duration{"a": time.Hour}
		b.Start()
		b.pass(10 * time.Minute)
		b.Hub.Send(&message.Message{Destination: trigger})
		b.pass(time.Hour)
		b.expectPolls(0, time.Hour)
		if s := b.Flow.Status(); s.Error != "a is busy" {
			b.t.Fatalf("%+v", s)
		}
		if err := b.Flow.RunNow(); err != nil {
			b.t.Fatal(err)
		}
		b.pass(0)
		b.expectPolls(0, time.Hour, 70*time.Minute)
	})
}

func TestAPauseOfOneHostDoesNotKeepTheFlowFromAnother(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.URL, b.from.URLs = "", []string{"shelf://a", "shelf://b"}
		b.down["a"], b.down["b"], b.pause = true, true, map[string]time.Duration{"a": time.Hour}
		b.put("x")
		b.Start()
		b.pass(time.Minute)
		b.change(func(f *shelf) { f.down["b"] = false })
		b.pass(time.Minute)
		b.expect("x")
		for _, p := range b.snapshot().polls[1:] {
			if p.host != "b" {
				b.t.Fatalf("polled %v", b.snapshot().polls)
			}
		}
	})
}

func TestAnItemThatCannotBeOpenedIsFetchedOnceAndKeepsTheFlowUnhealthy(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.After, b.items["a"] = "delete", "sealed"
		b.Start()
		b.pass(time.Hour)
		if s := b.Flow.Status(); s.Error != "set aside: a: cannot be opened" || !s.LastSuccess.IsZero() || b.snapshot().fetched != 1 || len(b.snapshot().items) != 1 {
			b.t.Fatalf("%d fetched, %d left; the flow is %+v", b.snapshot().fetched, len(b.snapshot().items), s)
		}
		b.change(func(f *shelf) { clear(f.items) })
		b.pass(time.Minute)
		if s := b.Flow.Status(); !s.Healthy || s.LastSuccess.IsZero() {
			b.t.Fatalf("%+v", s)
		}
	})
}
