package inflow_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

func TestAPauseOutlastsTheScheduleAndTriggersButNotRunNow(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.Every, f.settings.Trigger = new(time.Minute), &trigger
		f.down["a"], f.pause = true, map[string]time.Duration{"a": time.Hour}
		f.Start()
		f.advance(10 * time.Minute)
		f.Hub.Send(&message.Message{Destination: trigger})
		f.advance(time.Hour)
		f.expectPolls(0, time.Hour)
		if s := f.Flow.Status(); s.Error != "a is busy" {
			f.t.Fatalf("%+v", s)
		}
		if err := f.Flow.RunNow(); err != nil {
			f.t.Fatal(err)
		}
		f.advance(0)
		f.expectPolls(0, time.Hour, 70*time.Minute)
	})
}

func TestAPauseOfOneHostDoesNotKeepTheFlowFromAnother(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.URL, f.from.URLs = "", []string{"fake://a", "fake://b"}
		f.down["a"], f.down["b"], f.pause = true, true, map[string]time.Duration{"a": time.Hour}
		f.put("x")
		f.Start()
		f.advance(time.Minute)
		f.change(func(s *fakeServer) { s.down["b"] = false })
		f.advance(time.Minute)
		f.expect("x")
		for _, p := range f.snapshot().polls[1:] {
			if p.host != "b" {
				f.t.Fatalf("polled %v", f.snapshot().polls)
			}
		}
	})
}

func TestAnItemThatCannotBeOpenedIsFetchedOnceAndKeepsTheFlowUnhealthy(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.After, f.items["a"] = "delete", "sealed"
		f.Start()
		f.advance(time.Hour)
		if s := f.Flow.Status(); s.Error != "set aside: a: cannot be opened" || !s.LastSuccess.IsZero() || f.snapshot().fetched != 1 || len(f.snapshot().items) != 1 {
			f.t.Fatalf("%d fetched, %d left; the flow is %+v", f.snapshot().fetched, len(f.snapshot().items), s)
		}
		f.change(func(s *fakeServer) { clear(s.items) })
		f.advance(time.Minute)
		if s := f.Flow.Status(); !s.Healthy || s.LastSuccess.IsZero() {
			f.t.Fatalf("%+v", s)
		}
	})
}
