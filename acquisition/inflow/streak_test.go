package inflow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
)

// failing gives the flow a step that fails on the items named bad, until it is mended, and puts n of those on the shelf.
func (b *bench) failing(n int) (names []string, mended *atomic.Bool) {
	mended = new(atomic.Bool)
	b.from.After, b.from.Every = "delete", new(day)
	b.SetSteps(step.Func(func(_ context.Context, m *message.Message) ([]*message.Message, error) {
		switch body := string(m.Body); {
		case strings.HasSuffix(body, "filtered"):
			return nil, nil
		case strings.HasPrefix(body, "invalid"):
			return nil, step.Reject("no total")
		case strings.HasPrefix(body, "bad") && !mended.Load():
			return nil, errors.New("the program ended on " + body)
		}
		return step.Pass(m)
	}))
	for i := range n {
		names = append(names, fmt.Sprintf("bad%03d", i))
	}
	b.put(names...)
	return names, mended
}

func (b *bench) expectHeld(held, letters int) {
	b.t.Helper()
	s := b.Flow.Status()
	if len(b.snapshot().items) != held || int(s.DeadLetters) != letters || s.Holding != (held > 0) || held > 0 && !strings.Contains(s.Error, "the program ended") {
		b.t.Fatalf("the far end has %d items; the flow is %+v", len(b.snapshot().items), s)
	}
}

func TestABacklogOnWhichAStepFailsIsFetchedOnceAndComesInOrderWhenThatIsMended(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		names, mended := b.failing(600)
		b.Start()
		b.pass(10 * time.Minute)
		b.expectHeld(590, 10)
		if b.snapshot().fetched > 600+len(b.snapshot().polls) {
			b.t.Fatalf("%d polls fetched %d items", len(b.snapshot().polls), b.snapshot().fetched)
		}
		mended.Store(true)
		b.pass(15 * time.Second)
		b.expect(names[10:]...)
		b.expectHeld(0, 10)
	})
}

func TestWhatAnEarlierStepFiltersOutDoesNotEndTheHolding(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		names, _ := b.failing(30)
		for _, name := range names {
			b.put(name + " filtered")
		}
		b.Start()
		b.pass(time.Minute)
		b.expectHeld(20, 10)
	})
}

func TestARejectedItemIsADeadLetterAtOnceWhileOthersAreHeld(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.failing(12)
		for i := range 20 {
			b.put(fmt.Sprint("invalid", i))
		}
		b.Start()
		b.pass(time.Millisecond)
		b.expectHeld(2, 30)
	})
}

func TestAnOperatorLetsGoOfWhatIsHeldButNotOfLaterItems(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.failing(30)
		b.from.Every = new(time.Minute)
		b.Start()
		b.pass(time.Second)
		if err := b.Flow.DeadLetterHeld(); err != nil {
			b.t.Fatal(err)
		}
		b.pass(time.Second)
		b.expectHeld(0, 30)
		b.pass(time.Hour)
		b.failing(15)
		b.pass(time.Hour)
		b.expectHeld(5, 40)

		b.change(func(f *shelf) { clear(f.items) })
		b.pass(time.Minute)
		b.expectHeld(0, 40)
	})
}

func TestThereIsNoFreshSuccessWhileAnItemIsSetAside(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.put("sealed")
		b.Start()
		b.pass(time.Second)
		b.put("a")
		b.pass(time.Hour)
		if s := b.Flow.Status(); s.Messages != 1 || s.LastMessage.IsZero() || !s.LastSuccess.IsZero() {
			b.t.Fatalf("%+v", s)
		}
	})
}
