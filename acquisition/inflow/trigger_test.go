package inflow_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

var trigger = message.Queue("fetch")

func onRequest(t *testing.T, test func(*bench)) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.Pattern, b.settings.Trigger, b.settings.Overridable = "*.csv", &trigger, []string{"pattern", "every", "url"}
		b.Start()
		b.pass(0)
		test(b)
	})
}

// request sends a trigger with properties written NAME=VALUE.
func (b *bench) request(properties ...string) {
	m := &message.Message{Destination: trigger, CorrelationID: "request-1", Persistence: message.Persistent}
	for _, p := range properties {
		name, value, _ := strings.Cut(p, "=")
		m.Properties.Set(name, message.Text(value))
	}
	b.Hub.Send(m)
	b.pass(0)
}

func TestAFlowWithATriggerPollsOnlyWhenAsked(t *testing.T) {
	onRequest(t, func(b *bench) {
		b.put("a.csv")
		b.pass(time.Hour)
		b.request("client_stamp=ignored")
		b.expectPolls(time.Hour)
		if m, left := b.expect("a.csv")[0], b.Hub.Destination(trigger); m.CorrelationID != "request-1" || left.Ready+left.Pending != 0 {
			b.t.Fatalf("the message is %+v, the trigger %+v", m, left)
		}
	})
}

func TestAnOverrideHoldsForOneRequestAndForgetsNoKey(t *testing.T) {
	onRequest(t, func(b *bench) {
		b.put("a.csv", "a.xml")
		b.request()
		b.request("pattern=*.xml")
		b.expect("a.csv", "a.xml")
		b.put("b.csv", "b.xml")
		b.request()
		b.expect("b.csv")
	})
}

func TestALastingOverrideSurvivesACrashUntilItIsReset(t *testing.T) {
	onRequest(t, func(b *bench) {
		b.request("pattern=*.xml", "trigger_mode=lasting")
		b.request("every=10m", "trigger_mode=lasting")
		b.Crash()
		b.Start()
		b.pass(time.Minute)
		b.put("a.csv", "a.xml")
		b.pass(9 * time.Minute)
		b.expect("a.xml")

		b.request("trigger_mode=reset")
		b.expect("a.csv")
		b.put("b.csv")
		b.pass(time.Hour)
		b.expect()
	})
}

func TestARequestThatCannotBeServedIsDeadLetteredWithTheCause(t *testing.T) {
	onRequest(t, func(b *bench) {
		b.change(func(f *shelf) { f.down["a"] = true })
		for property, want := range map[string]string{
			"after=delete":                        "after: is not listed in the flow's overridable",
			"every=soon":                          `every: cannot be "soon"`,
			"url=shelf://b":                       "url: must keep the scheme and host",
			"trigger_mode=always":                 "must be once, lasting or reset",
			"pattern=" + strings.Repeat("x", 9e3): "pattern: is longer than",
			"pattern=*":                           "a is down",
		} {
			b.request(property)
			b.pass(2 * time.Minute)
			if letters := b.drain(dead); len(letters) != 1 || !strings.Contains(sourcetest.Property(letters[0], message.DeadDetailProperty), want) {
				b.t.Errorf("want %q, got %+v", want, letters)
			}
		}
	})
}

func TestARequestOutlivesACrashAndAShortOutage(t *testing.T) {
	onRequest(t, func(b *bench) {
		b.change(func(f *shelf) { f.down["a"] = true })
		b.put("a.xml")
		b.request("pattern=*.xml")
		b.Crash()
		b.Start()
		b.pass(20 * time.Second)
		b.change(func(f *shelf) { f.down["a"] = false })
		b.pass(20 * time.Second)
		b.expect("a.xml")
	})
}

func TestAnOverriddenPeriodIsWrittenAsInTheFile(t *testing.T) {
	onRequest(t, func(b *bench) {
		b.request("every=0.025d", "trigger_mode=lasting")
		b.pass(time.Hour)
		b.expectPolls(0, 36*time.Minute)
	})
}

func TestKeysOfAURLThatIsNoLongerVisitedGoAfterNinetyDays(t *testing.T) {
	onRequest(t, func(b *bench) {
		show := func(names ...string) {
			b.change(func(f *shelf) { clear(f.items) })
			b.put(names...)
		}
		show("monday.csv", "moved.csv")
		b.request("url=shelf://a/monday")
		b.expect("monday.csv", "moved.csv")
		for _, step := range []struct {
			wait time.Duration
			keys int // two items and the visit, then the one that is still listed
		}{{89 * day, 3}, {2 * day, 1}} {
			b.Flow.Stop()
			_ = b.Hub.Close() // so that no timer of the broker's runs through the months
			time.Sleep(step.wait)
			b.Hub = b.Hub.Restart()
			b.Start()
			show("moved.csv")
			b.request()
			b.expect()
			if b.storedKeys() != step.keys {
				b.t.Fatalf("%d keys are stored, want %d", b.storedKeys(), step.keys)
			}
		}
	})
}
