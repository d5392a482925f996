package inflow_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

const day = 24 * time.Hour

var dead = message.Queue("dead")

func TestSchedules(t *testing.T) {
	for name, c := range map[string]struct {
		from  acquisition.From
		watch time.Duration
		polls []time.Duration
	}{
		"the scheme's period": {acquisition.From{}, 150 * time.Second, []time.Duration{0, time.Minute, 2 * time.Minute}},
		"every":               {acquisition.From{Every: new(time.Hour)}, 90 * time.Minute, []time.Duration{0, time.Hour}},
		"only on request":     {acquisition.From{Every: new(time.Duration(0))}, time.Hour, nil},
		"cron with seconds":   {acquisition.From{Cron: "*/20 * * * * *", TimeZone: "UTC"}, 50 * time.Second, []time.Duration{20 * time.Second, 40 * time.Second}},
		"cron in a zone":      {acquisition.From{Cron: "30 1 * * SAT", TimeZone: "Europe/Paris"}, 2 * time.Hour, []time.Duration{30 * time.Minute}},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, policy.Config{}, func(f *fixture) {
				c.from.URL = f.from.URL
				f.from.From = c.from
				f.Start()
				f.advance(c.watch)
				f.expectPolls(c.polls...)
				if err := f.Flow.RunNow(); err != nil {
					f.t.Fatal(err)
				}
				f.advance(0)
				f.expectPolls(append(c.polls, c.watch)...)
			})
		})
	}
}

func TestAFailedPollIsRetriedForEverWithoutWaitingForTheSchedule(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.Cron, f.from.TimeZone, f.down["a"] = "1 0 * * *", "UTC", true
		f.put("x")
		f.Start()
		f.advance(time.Hour)
		var gaps []time.Duration
		for i, p := range f.snapshot().polls[1:] {
			gaps = append(gaps, p.at-f.snapshot().polls[i].at)
		}
		if gaps[0] > time.Second || slices.Max(gaps) > 15*time.Second || slices.Min(gaps[10:]) < 10*time.Second || gaps[10] == gaps[11] {
			f.t.Fatalf("the waits were %v", gaps[:20])
		}
		if s := f.Flow.Status(); s.State != flow.Retrying || s.Error != "a is down" {
			f.t.Fatalf("%+v", s)
		}
		f.change(func(s *fakeServer) { s.down["a"] = false })
		f.advance(15 * time.Second)
		f.expect("x")
		if s := f.Flow.Status(); !s.Healthy || s.LastError != "a is down" || s.Messages != 1 {
			f.t.Fatalf("%+v", s)
		}
	})
}

func TestAnyKindOfSourceHasTheSecretsOfItsURLTakenOutOfItsErrors(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.URL = "fake://a?key=T0K3N9"
		f.failure = errors.New(f.from.URL + " has no such key")
		f.Start()
		f.advance(time.Second)
		if s := f.Flow.Status(); s.Error != "fake://a?*** has no such key" {
			f.t.Fatalf("%+v", s)
		}
	})
}

func TestRetryBoundsTheWaitAfterAFailure(t *testing.T) {
	for _, retry := range []time.Duration{100 * time.Millisecond, 2 * time.Second, time.Minute} {
		withFixture(t, policy.Config{}, func(f *fixture) {
			f.settings.Retry, f.down["a"] = retry, true
			f.Start()
			f.advance(20 * retry)
			last := f.snapshot().polls[len(f.snapshot().polls)-2:]
			if gap := last[1].at - last[0].at; gap > retry || gap < retry*3/4 {
				f.t.Fatalf("with retry: %v, the last wait was %v", retry, gap)
			}
		})
	}
}

func TestFailoverStaysWithTheURLThatWorksAndRepeatsNothing(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.URL, f.from.URLs = "", []string{"fake://a", "fake://b"}
		f.put("x")
		f.Start().Poll()
		f.change(func(s *fakeServer) { s.down["a"], f.polls = true, nil })
		f.put("y")
		f.advance(90 * time.Second)
		f.change(func(s *fakeServer) { s.down["a"] = false })
		f.advance(time.Minute)
		f.expect("x", "y")
		if p := f.snapshot().polls; len(p) != 3 || p[0].host+p[1].host+p[2].host != "abb" || p[1].at != p[0].at {
			f.t.Fatalf("polled %v", p)
		}
	})
}

func TestExpectEveryCountsMessagesAndNotPolls(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.settings.ExpectEvery = time.Hour
		f.Start()
		healthyAfter := func(d time.Duration, want bool) {
			f.t.Helper()
			f.advance(d)
			if f.Flow.Status().Healthy != want || !want && !strings.Contains(f.Flow.Status().Error, "expect_every") {
				f.t.Fatalf("%+v", f.Flow.Status())
			}
		}
		healthyAfter(59*time.Minute, true)
		healthyAfter(2*time.Minute, false)
		f.put("x")
		healthyAfter(59*time.Minute, true)
		healthyAfter(3*time.Minute, false)
	})
}

func TestMessagesAreStamped(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.settings.Persistent, f.settings.TTL, f.settings.Priority = new(false), time.Hour, new(7)
		f.settings.Properties.Set("site", message.Int(3))
		f.put("x")
		f.Start()
		m := f.expect("x")[0]
		if m.Persistence != message.Transient || m.Deadline().Sub(epoch) != time.Hour || m.Priority.Or(0) != 7 || sourcetest.Property(m, "site") != "3" {
			f.t.Fatalf("%+v", m)
		}
	})
}

func TestFetchingStopsWhileTheDiskIsBehind(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.After, f.settings.Unstored = "delete", inflow.Thresholds{High: 3}
		f.Start().Poll()
		f.Hub.Disk(naming.DefaultHost).Hold()
		f.put("a", "b", "c", "d", "e")
		f.advance(90 * time.Second)
		if f.snapshot().fetched != 3 || len(f.snapshot().items) != 5 {
			f.t.Fatalf("fetched %d, and left %d", f.snapshot().fetched, len(f.snapshot().items))
		}
		f.Hub.Disk(naming.DefaultHost).Release()
		f.expect("a", "b", "c", "d", "e")
		if len(f.snapshot().items) != 0 {
			f.t.Fatalf("left %v", f.snapshot().items)
		}
	})
}

func TestTheBacklogStopsAFlowAtHighAndResumesItAtLow(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.Every, f.settings.Backlog = new(day), inflow.Thresholds{High: 4, Low: new(1)}
		f.put("a", "b", "c", "d", "e", "f", "g", "h", "i")
		f.Start()
		for _, step := range []struct{ take, waiting int }{{0, 4}, {2, 2}, {1, 4}} {
			if step.take > 0 {
				f.Receive(step.take)
			}
			f.advance(time.Minute)
			if f.Waiting() != step.waiting || f.Flow.Status().State != flow.Throttled {
				f.t.Fatalf("%d wait, want %d; the flow is %+v", f.Waiting(), step.waiting, f.Flow.Status())
			}
		}
		f.expect("d", "e", "f", "g")
		f.advance(time.Second)
		f.expect("h", "i")
	})
}

func TestAFullTargetHoldsTheFlowBackAndLosesNothing(t *testing.T) {
	queues := map[string]policy.Settings{"taken": {MaxMessages: new(int64(2))}}
	withFixture(t, policy.Config{Hosts: map[string]policy.HostConfig{naming.DefaultHost: {Queues: queues}}}, func(f *fixture) {
		f.from.After = "delete"
		f.put("a", "b", "c")
		f.Start()
		f.advance(time.Minute)
		if f.Flow.Status().State != flow.Throttled || f.snapshot().items["c"] == "" {
			f.t.Fatalf("the far end has %v; the flow is %+v", f.snapshot().items, f.Flow.Status())
		}
		f.expect("a", "b")
		f.advance(time.Second)
		f.expect("c")
	})
}

func TestBadItemsAreKeptAndBlockNothing(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		f.from.After = "delete"
		f.items = map[string]string{"a": strings.Repeat("x", sourcetest.MaxSize+1), "b": "locked", "c": "garbage", "d": "fine"}
		f.Start()
		f.advance(150 * time.Second)
		f.expect("d")
		letters := f.drain(dead)
		if len(letters) != 1 || string(letters[0].Body) != "garbage" || sourcetest.Property(letters[0], message.DeadDetailProperty) != "c: is no invoice" {
			f.t.Fatalf("the dead letters are %+v", letters)
		}
		// Only the locked one is worth fetching at each of the three polls.
		if s := f.Flow.Status(); s.SetAside != 2 || s.Healthy || len(f.snapshot().items) != 2 || f.snapshot().fetched != 6 {
			f.t.Fatalf("%d fetched, %d left; the flow is %+v", f.snapshot().fetched, len(f.snapshot().items), s)
		}
		f.change(func(s *fakeServer) { s.items = map[string]string{"b": "unlocked"} })
		f.advance(time.Minute)
		f.expect("b")
		if !f.Flow.Status().Healthy {
			f.t.Fatalf("%+v", f.Flow.Status())
		}
	})
}

func TestKeysAreForgottenOnlyOnceACompleteListingLacksThem(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		for i := range 600 {
			f.put(fmt.Sprint(i))
		}
		f.Start().Receive(600)
		f.Crash()
		f.Start().ExpectNoMore()
		for _, step := range []struct {
			change func(*fakeServer)
			keys   int
		}{
			{func(s *fakeServer) { s.items, f.down["a"] = map[string]string{"7": "7"}, true }, 600},
			{func(s *fakeServer) { s.down["a"], f.partial = false, true }, 600},
			{func(s *fakeServer) { s.partial = false }, 1},
		} {
			f.change(step.change)
			f.advance(2 * time.Minute)
			if f.storedKeys() != step.keys {
				f.t.Fatalf("%d keys are stored, want %d", f.storedKeys(), step.keys)
			}
		}
		f.put("8")
		f.advance(time.Minute)
		f.expect("8")
	})
}

// Format 1 can have a node's name in a key's place, for a cluster's flow from a local folder.
func TestKeysStoredWithANodeStillCountAndBecomeTheFlowsOwn(t *testing.T) {
	withFixture(t, policy.Config{}, func(f *fixture) {
		tx := f.Hub.Session().Begin()
		if err := errors.Join(tx.Remember("test", "i1", "fake://a on mq1"), tx.Remember("test", "i2", "fake://a on mq2"), tx.Commit()); err != nil {
			f.t.Fatal(err)
		}
		f.put("1", "3")
		f.Start()
		f.advance(2 * time.Minute)
		f.expect("3")
		f.put("2")
		f.advance(time.Minute)
		f.expect()
		f.change(func(s *fakeServer) { clear(s.items) })
		f.advance(2 * time.Minute)
		if f.storedKeys() != 0 {
			f.t.Fatalf("%d keys are left", f.storedKeys())
		}
	})
}

func TestCheckNamesTheKeyAtFault(t *testing.T) {
	type options = inflow.Options
	for want, spoil := range map[string]func(*options, *fakeConfig){
		"from: cron: give every or cron":  func(_ *options, c *fakeConfig) { c.Cron, c.Every = "@daily", new(day) },
		`from: cron: "0 0 30 2 *" never`:  func(_ *options, c *fakeConfig) { c.Cron = "0 0 30 2 *" },
		"from: cron: expected 5 to 6":     func(_ *options, c *fakeConfig) { c.Cron = "0 6" },
		`from: time_zone: "Paris"`:        func(_ *options, c *fakeConfig) { c.Cron, c.TimeZone = "@daily", "Paris" },
		"from: continuous:":               func(_ *options, c *fakeConfig) { c.Continuous = new(true) },
		"from: urls: ftp://b":             func(_ *options, c *fakeConfig) { c.URL, c.URLs = "", []string{"fake://a", "ftp://b"} },
		"low: must be":                    func(o *options, _ *fakeConfig) { o.Settings.Backlog = inflow.Thresholds{High: 2, Low: new(2)} },
		"trigger: is also the flow's":     func(o *options, _ *fakeConfig) { o.Settings.Trigger = &o.To },
		`overridable: a fake: source has`: func(o *options, _ *fakeConfig) { o.Settings.Overridable = []string{"colour"} },
		"overridable: only the config":    func(o *options, _ *fakeConfig) { o.Settings.Overridable = []string{"password"} },
	} {
		from := new(fakeConfig)
		from.URL = "fake://a"
		o := options{Scheme: acquisition.Scheme{Names: []string{"fake"}}, From: from, To: message.Queue("taken")}
		o.Settings.Trigger = &trigger
		spoil(&o, from)
		if err := inflow.Check(o); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
