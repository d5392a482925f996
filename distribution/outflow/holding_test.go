package outflow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/sinktest"
)

func numbered(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint(prefix, i))
	}
	return bodies
}

// refuse rejects the messages that start with bad, and all while the result is true.
func (s *scene) refuse() (all *atomic.Bool) {
	all = new(atomic.Bool)
	s.answer = func(_ context.Context, _ string, d *distribution.Delivery) error {
		if all.Load() || strings.HasPrefix(string(d.Message.Body), "bad") {
			return distribution.Reject(fmt.Errorf("there is no customer %s", d.Message.Body))
		}
		return nil
	}
	return all
}

func (s *scene) tally() (attempts, connections int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.attempts), s.connections
}

func (s *scene) expectDead(f *flow.Flow, want int, holding bool) {
	s.Helper()
	if status := f.Status(); s.Hub.Destination(sinktest.DeadLetters).Ready != want || status.Holding != holding || holding && status.Healthy {
		s.Fatalf("want %d dead letters; the status is %+v", want, status)
	}
}

func TestAFarEndThatRefusesAllCostsTenMessagesAndTheRestKeepTheirOrder(t *testing.T) {
	for _, window := range []int{0, 8} {
		play(t, func(s *scene) {
			s.window = window
			all, bodies := s.refuse(), numbered("m", 200)
			all.Store(true)
			s.send(strings.Join(bodies, " "))
			f := s.Start()
			s.after(time.Hour)
			s.expectDead(f, 10, true)
			if attempts, _ := s.tally(); attempts > 200+500 {
				s.Errorf("%d attempts in an hour", attempts)
			}
			all.Store(false)
			s.after(time.Hour)
			for _, letter := range s.Hub.Receive(sinktest.DeadLetters, 10) {
				bodies = slices.DeleteFunc(bodies, func(body string) bool { return body == string(letter.Body) })
			}
			s.expect(&s.accepted, bodies...)
			s.expectDead(f, 0, false)
		})
	}
}

func TestARunOfBadMessagesDoesNotBlockTheGoodOnesForGood(t *testing.T) {
	for name, adjust := range map[string]func(*scene){
		"strict":     func(*scene) {},
		"any order":  func(s *scene) { s.Options.Settings.Order = "any" },
		"concurrent": func(s *scene) { s.Options.Settings.Concurrency = 4 },
		"pipeline":   func(s *scene) { s.window = 8 },
		"topic":      func(s *scene) { s.Options.From = message.Topic("orders") },
		"selector":   func(s *scene) { s.Options.Settings.Selector, _ = selector.Parse("name <> 'other'") },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				adjust(s)
				s.refuse()
				f := s.Start()
				s.send(strings.Join(numbered("bad", 200), " "))
				if name == "selector" {
					s.send("other")
				}
				s.send("good")
				s.after(time.Hour)
				s.expect(&s.accepted, "good")
				s.expectDead(f, 200, false)
			})
		})
	}
}

func TestAGoodMessageBehindALongRunWaitsLittleLongerThanTheRunTakes(t *testing.T) {
	play(t, func(s *scene) {
		s.refuse()
		answer := s.answer
		s.answer = func(ctx context.Context, host string, d *distribution.Delivery) error {
			time.Sleep(100 * time.Millisecond)
			return answer(ctx, host, d)
		}
		s.Options.Settings.Retry = 10 * time.Second
		s.send(strings.Join(numbered("bad", 1000), " ") + " good")
		s.Start()
		s.after(150 * time.Second)
		s.expect(&s.accepted, "good")
	})
}

func TestAnOperatorLetsHeldMessagesGoButNotThoseThatComeLater(t *testing.T) {
	play(t, func(s *scene) {
		s.refuse()
		f := s.Start()
		if f.DeadLetterHeld() == nil {
			s.Error("with nothing held, the command is not refused")
		}
		s.send(strings.Join(numbered("bad", 100), " "))
		s.after(time.Minute)
		if err := f.DeadLetterHeld(); err != nil {
			s.Fatal(err)
		}
		s.after(time.Second)
		s.expectDead(f, 100, false)
		s.send(strings.Join(numbered("bad", 100), " "))
		s.after(time.Minute)
		s.expectDead(f, 110, true)
	})
}

func TestNothingIsHeldBetweenGoodMessagesOrWithHoldAfterZero(t *testing.T) {
	play(t, func(s *scene) {
		s.refuse()
		s.send(strings.Repeat(strings.Repeat("bad ", 10)+"good ", 3))
		f := s.Start()
		s.after(100 * time.Millisecond)
		s.expectDead(f, 30, false)
		f.Stop()

		s.Options.Settings.HoldAfter = new(0)
		s.send(strings.Repeat("bad ", 30))
		f = s.Start()
		s.after(100 * time.Millisecond)
		s.expectDead(f, 60, false)
	})
}

func TestAnyKindOfSinkHasTheSecretsOfItsURLTakenOutOfItsErrors(t *testing.T) {
	play(t, func(s *scene) {
		s.URL = "test://a?key=T0K3N9"
		s.answer = func(context.Context, string, *distribution.Delivery) error {
			return distribution.Reject(fmt.Errorf("%s has no such key", s.URL))
		}
		s.send("a")
		f := s.Start()
		s.after(time.Second)
		detail, _ := s.Hub.Receive(sinktest.DeadLetters, 1)[0].Properties.Get(message.DeadDetailProperty)
		if want := "test://a?*** has no such key"; detail.String() != want || f.Status().LastError != want {
			s.Errorf("dead_detail is %v, and the status %+v", detail, f.Status())
		}
	})
}

func TestAStepThatStopsMessagesMakesTheFlowUnhealthyAndOneThatFailsHoldsThem(t *testing.T) {
	for _, c := range []struct {
		verdict error
		reason  string
		dead    int
	}{{step.Reject("no total"), "rejected", 30}, {errors.New("no total"), "error", 10}} {
		play(t, func(s *scene) {
			s.SetSteps(step.Func(func(context.Context, *message.Message) ([]*message.Message, error) {
				return nil, &step.Detailed{Err: c.verdict, Detail: "standard error"}
			}))
			s.send(strings.Repeat("m ", 30))
			f := s.Start()
			s.after(time.Minute)
			s.expectDead(f, c.dead, c.dead < 30)
			_, connections := s.tally()
			if status := f.Status(); !strings.HasSuffix(status.Error, "no total") || status.DeadLetters != uint64(c.dead) || !status.LastSuccess.IsZero() || connections > 0 {
				s.Errorf("%d connections, and the status %+v", connections, status)
			}
			letter := s.Hub.Receive(sinktest.DeadLetters, 1)[0]
			reason, _ := letter.Properties.Get(message.DeadReasonProperty)
			detail, _ := letter.Properties.Get(message.DeadDetailProperty)
			if reason.String() != c.reason || !strings.HasSuffix(detail.String(), "no total\nstandard error") {
				s.Errorf("the dead letter has %v", letter.Properties)
			}
		})
	}
}
