package flow_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/flow"
)

func idle(settings flow.Settings) *flow.Flow {
	return flow.New("f", settings, slog.New(slog.DiscardHandler), func(ctx context.Context) { <-ctx.Done() })
}

func TestStatusFollowsTheFarEnd(t *testing.T) {
	f := idle(flow.Settings{})
	expect := func(state flow.State, text string) {
		t.Helper()
		if s := f.Status(); s.State != state || s.Error != text || s.Healthy != (text == "") {
			t.Fatalf("want %s %q, got %+v", state, text, s)
		}
	}
	expect(flow.Stopped, "")
	if err := f.RunNow(); !errors.Is(err, flow.ErrStopped) {
		t.Fatalf("RunNow on a stopped flow: %v", err)
	}
	f.Start()
	expect(flow.Starting, "")
	f.Failed(errors.New("refused"))
	expect(flow.Retrying, "refused")
	f.Succeeded(2, 10)
	expect(flow.Running, "")
	if s := f.Status(); s.LastError != "refused" || s.Failures != 1 || s.Messages != 2 || s.Bytes != 10 {
		t.Fatalf("%+v", s)
	}
	f.Throttle(true)
	f.SetAside("k", "too big")
	expect(flow.Throttled, "set aside: too big")
	f.PruneSetAside(func(string) bool { return false })
	expect(flow.Throttled, "")
	f.Stop()
	expect(flow.Stopped, "")
}

func TestEmptyPollsDoNotSatisfyExpectEvery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := idle(flow.Settings{ExpectEvery: time.Hour})
		f.Start()
		defer f.Stop()
		var healthy []bool
		for _, messages := range []int{0, 0, 1, 0, 0} {
			time.Sleep(40 * time.Minute)
			f.Succeeded(messages, 0)
			healthy = append(healthy, f.Status().Healthy)
		}
		if !slices.Equal(healthy, []bool{true, false, true, true, false}) {
			t.Fatal(healthy)
		}
	})
}

func TestBackoffTriesEveryURLBeforeEachLongerWait(t *testing.T) {
	b := flow.Backoff{First: time.Second, Max: 3 * time.Second, URLs: 2}
	for i, want := range []time.Duration{0, time.Second, 0, 2 * time.Second, 0, 3 * time.Second, 0, 3 * time.Second} {
		if got := b.Next(); got > want || got < want*3/4 || b.Current() != (i+1)%2 {
			t.Fatalf("failure %d: waits %v for URL %d", i, got, b.Current())
		}
	}
	b.Reset()
	if wait := b.Next() + b.Next(); wait > time.Second {
		t.Fatalf("after progress it waits %v", wait)
	}
}
