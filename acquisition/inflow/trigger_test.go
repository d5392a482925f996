package inflow_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

var trigger = message.Queue("fetch")

func withTrigger(t *testing.T, test func(*fixture)) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.Pattern, f.settings.Trigger, f.settings.Overridable = "*.csv", &trigger, []string{"pattern", "every", "url"}
		f.Start()
		f.advance(0)
		test(f)
	})
}

// request sends a trigger with properties written NAME=VALUE.
func (f *fixture) request(properties ...string) {
	m := &message.Message{Destination: trigger, CorrelationID: "request-1", Persistence: message.Persistent}
	for _, p := range properties {
		name, value, _ := strings.Cut(p, "=")
		m.Properties.Set(name, message.Text(value))
	}
	f.Hub.Send(m)
	f.advance(0)
}

func TestAFlowWithATriggerPollsOnlyWhenAsked(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		f.put("a.csv")
		f.advance(time.Hour)
		f.request("client_stamp=ignored")
		f.expectPolls(time.Hour)
		if m, left := f.expect("a.csv")[0], f.Hub.Destination(trigger); m.CorrelationID != "request-1" || left.Ready+left.Pending != 0 {
			f.t.Fatalf("the message is %+v, the trigger %+v", m, left)
		}
	})
}

func TestAnOverrideHoldsForOneRequestAndForgetsNoKey(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		f.put("a.csv", "a.xml")
		f.request()
		f.request("pattern=*.xml")
		f.expect("a.csv", "a.xml")
		f.put("b.csv", "b.xml")
		f.request()
		f.expect("b.csv")
	})
}

func TestALastingOverrideSurvivesACrashUntilItIsReset(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		f.request("pattern=*.xml", "trigger_mode=lasting")
		f.request("every=10m", "trigger_mode=lasting")
		f.Crash()
		f.Start()
		f.advance(time.Minute)
		f.put("a.csv", "a.xml")
		f.advance(9 * time.Minute)
		f.expect("a.xml")

		f.request("trigger_mode=reset")
		f.expect("a.csv")
		f.put("b.csv")
		f.advance(time.Hour)
		f.expect()
	})
}

func TestARequestThatCannotBeServedIsDeadLetteredWithTheCause(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		f.change(func(s *fakeServer) { s.down["a"] = true })
		for property, want := range map[string]string{
			"after=delete":                        "after: is not listed in the flow's overridable",
			"every=soon":                          `every: cannot be "soon"`,
			"url=fake://b":                        "url: must keep the scheme and host",
			"trigger_mode=always":                 "must be once, lasting or reset",
			"pattern=" + strings.Repeat("x", 9e3): "pattern: is longer than",
			"pattern=*":                           "a is down",
		} {
			f.request(property)
			f.advance(2 * time.Minute)
			if letters := f.drain(dead); len(letters) != 1 || !strings.Contains(sourcetest.Property(letters[0], message.DeadDetailProperty), want) {
				f.t.Errorf("want %q, got %+v", want, letters)
			}
		}
	})
}

func TestARequestOutlivesACrashAndAShortOutage(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		f.change(func(s *fakeServer) { s.down["a"] = true })
		f.put("a.xml")
		f.request("pattern=*.xml")
		f.Crash()
		f.Start()
		f.advance(20 * time.Second)
		f.change(func(s *fakeServer) { s.down["a"] = false })
		f.advance(20 * time.Second)
		f.expect("a.xml")
	})
}

func TestAnOverriddenPeriodIsWrittenAsInTheFile(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		f.request("every=0.025d", "trigger_mode=lasting")
		f.advance(time.Hour)
		f.expectPolls(0, 36*time.Minute)
	})
}

func TestKeysOfAURLThatIsNoLongerVisitedGoAfterNinetyDays(t *testing.T) {
	withTrigger(t, func(f *fixture) {
		show := func(names ...string) {
			f.change(func(s *fakeServer) { clear(s.items) })
			f.put(names...)
		}
		show("monday.csv", "moved.csv")
		f.request("url=fake://a/monday")
		f.expect("monday.csv", "moved.csv")
		for _, step := range []struct {
			wait time.Duration
			keys int // two items and the visit, then the one that is still listed
		}{{89 * day, 3}, {2 * day, 1}} {
			f.Flow.Stop()
			_ = f.Hub.Close() // so that no timer of the broker's runs through the months
			time.Sleep(step.wait)
			f.Hub = f.Hub.Restart()
			f.Start()
			show("moved.csv")
			f.request()
			f.expect()
			if f.storedKeys() != step.keys {
				f.t.Fatalf("%d keys are stored, want %d", f.storedKeys(), step.keys)
			}
		}
	})
}

func TestAnOverriddenURLStaysWithinALocalFolder(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.Options.Scheme.Local, f.from.URL = true, "fake:in"
		f.settings.Trigger, f.settings.Overridable = &trigger, []string{"url"}
		f.Start()
		for url, refused := range map[string]bool{"fake:in/today": false, "fake:in/../out": true, "fake:inbox": true, "fake:///in": true} {
			f.request("url=" + url)
			f.advance(time.Second)
			letters := f.drain(dead)
			if refused != (len(letters) == 1 && strings.Contains(sourcetest.Property(letters[0], message.DeadDetailProperty), "must be a folder within")) {
				f.t.Errorf("%s gives the dead letters %+v", url, letters)
			}
		}
	})
}
