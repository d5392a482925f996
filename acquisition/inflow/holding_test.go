package inflow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/step"
)

// failing gives the flow a step that fails on the items named bad, until it is mended, and puts n of those on the fake server.
func (f *fixture) failing(n int) (names []string, fixed *atomic.Bool) {
	fixed = new(atomic.Bool)
	f.from.After, f.from.Every = "delete", new(day)
	f.SetSteps(step.Func(func(_ context.Context, m *message.Message) ([]*message.Message, error) {
		switch body := string(m.Body); {
		case strings.HasSuffix(body, "filtered"):
			return nil, nil
		case strings.HasPrefix(body, "invalid"):
			return nil, step.Reject("no total")
		case strings.HasPrefix(body, "bad") && !fixed.Load():
			return nil, errors.New("the program ended on " + body)
		}
		return step.Pass(m)
	}))
	for i := range n {
		names = append(names, fmt.Sprintf("bad%03d", i))
	}
	f.put(names...)
	return names, fixed
}

func (f *fixture) expectHeld(held, letters int) {
	f.t.Helper()
	s := f.Flow.Status()
	if len(f.snapshot().items) != held || int(s.DeadLetters) != letters || s.Holding != (held > 0) || held > 0 && !strings.Contains(s.Error, "the program ended") {
		f.t.Fatalf("the far end has %d items; the flow is %+v", len(f.snapshot().items), s)
	}
}

func TestABacklogOnWhichAStepFailsIsFetchedOnceAndComesInOrderWhenThatIsMended(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		names, fixed := f.failing(600)
		f.Start()
		f.advance(10 * time.Minute)
		f.expectHeld(590, 10)
		if f.snapshot().fetched > 600+len(f.snapshot().polls) {
			f.t.Fatalf("%d polls fetched %d items", len(f.snapshot().polls), f.snapshot().fetched)
		}
		fixed.Store(true)
		f.advance(15 * time.Second)
		f.expect(names[10:]...)
		f.expectHeld(0, 10)
	})
}

func TestWhatAnEarlierStepFiltersOutDoesNotEndTheHolding(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		names, _ := f.failing(30)
		for _, name := range names {
			f.put(name + " filtered")
		}
		f.Start()
		f.advance(time.Minute)
		f.expectHeld(20, 10)
	})
}

func TestARejectedItemIsADeadLetterAtOnceWhileOthersAreHeld(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.failing(12)
		for i := range 20 {
			f.put(fmt.Sprint("invalid", i))
		}
		f.Start()
		f.advance(time.Millisecond)
		f.expectHeld(2, 30)
	})
}

func TestAnOperatorLetsGoOfWhatIsHeldButNotOfLaterItems(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.failing(30)
		f.from.Every = new(time.Minute)
		f.Start()
		f.advance(time.Second)
		if err := f.Flow.DeadLetterHeld(); err != nil {
			f.t.Fatal(err)
		}
		f.advance(time.Second)
		f.expectHeld(0, 30)
		f.advance(time.Hour)
		f.failing(15)
		f.advance(time.Hour)
		f.expectHeld(5, 40)

		f.change(func(s *fakeServer) { clear(s.items) })
		f.advance(time.Minute)
		f.expectHeld(0, 40)
	})
}

func TestThereIsNoFreshSuccessWhileAnItemIsSetAside(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.put("sealed")
		f.Start()
		f.advance(time.Second)
		f.put("a")
		f.advance(time.Hour)
		if s := f.Flow.Status(); s.Messages != 1 || s.LastMessage.IsZero() || !s.LastSuccess.IsZero() {
			f.t.Fatalf("%+v", s)
		}
	})
}
