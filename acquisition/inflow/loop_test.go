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
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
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
			onBench(t, broker.Config{}, func(b *bench) {
				c.from.URL = b.from.URL
				b.from.From = c.from
				b.Start()
				b.pass(c.watch)
				b.expectPolls(c.polls...)
				if err := b.Flow.RunNow(); err != nil {
					b.t.Fatal(err)
				}
				b.pass(0)
				b.expectPolls(append(c.polls, c.watch)...)
			})
		})
	}
}

func TestAFailedPollIsRetriedForEverWithoutWaitingForTheSchedule(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.Cron, b.from.TimeZone, b.down["a"] = "1 0 * * *", "UTC", true
		b.put("x")
		b.Start()
		b.pass(time.Hour)
		var gaps []time.Duration
		for i, p := range b.snapshot().polls[1:] {
			gaps = append(gaps, p.at-b.snapshot().polls[i].at)
		}
		if gaps[0] > time.Second || slices.Max(gaps) > 15*time.Second || slices.Min(gaps[10:]) < 10*time.Second || gaps[10] == gaps[11] {
			b.t.Fatalf("the waits were %v", gaps[:20])
		}
		if s := b.Flow.Status(); s.State != flow.Retrying || s.Error != "a is down" {
			b.t.Fatalf("%+v", s)
		}
		b.change(func(f *shelf) { f.down["a"] = false })
		b.pass(15 * time.Second)
		b.expect("x")
		if s := b.Flow.Status(); !s.Healthy || s.LastError != "a is down" || s.Messages != 1 {
			b.t.Fatalf("%+v", s)
		}
	})
}

func TestAnyKindOfSourceHasTheSecretsOfItsURLTakenOutOfItsErrors(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.URL = "shelf://a?key=T0K3N9"
		b.failure = errors.New(b.from.URL + " has no such key")
		b.Start()
		b.pass(time.Second)
		if s := b.Flow.Status(); s.Error != "shelf://a?*** has no such key" {
			b.t.Fatalf("%+v", s)
		}
	})
}

func TestRetryBoundsTheWaitAfterAFailure(t *testing.T) {
	for _, retry := range []time.Duration{100 * time.Millisecond, 2 * time.Second, time.Minute} {
		onBench(t, broker.Config{}, func(b *bench) {
			b.settings.Retry, b.down["a"] = retry, true
			b.Start()
			b.pass(20 * retry)
			last := b.snapshot().polls[len(b.snapshot().polls)-2:]
			if gap := last[1].at - last[0].at; gap > retry || gap < retry*3/4 {
				b.t.Fatalf("with retry: %v, the last wait was %v", retry, gap)
			}
		})
	}
}

func TestFailoverStaysWithTheURLThatWorksAndRepeatsNothing(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.URL, b.from.URLs = "", []string{"shelf://a", "shelf://b"}
		b.put("x")
		b.Start().Poll()
		b.change(func(f *shelf) { f.down["a"], f.polls = true, nil })
		b.put("y")
		b.pass(90 * time.Second)
		b.change(func(f *shelf) { f.down["a"] = false })
		b.pass(time.Minute)
		b.expect("x", "y")
		if p := b.snapshot().polls; len(p) != 3 || p[0].host+p[1].host+p[2].host != "abb" || p[1].at != p[0].at {
			b.t.Fatalf("polled %v", p)
		}
	})
}

func TestExpectEveryCountsMessagesAndNotPolls(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.settings.ExpectEvery = time.Hour
		b.Start()
		healthyAfter := func(d time.Duration, want bool) {
			b.t.Helper()
			b.pass(d)
			if b.Flow.Status().Healthy != want || !want && !strings.Contains(b.Flow.Status().Error, "expect_every") {
				b.t.Fatalf("%+v", b.Flow.Status())
			}
		}
		healthyAfter(59*time.Minute, true)
		healthyAfter(2*time.Minute, false)
		b.put("x")
		healthyAfter(59*time.Minute, true)
		healthyAfter(3*time.Minute, false)
	})
}

func TestMessagesAreStamped(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.settings.Persistent, b.settings.TTL, b.settings.Priority = new(false), time.Hour, new(7)
		b.settings.Properties.Set("site", message.Int(3))
		b.put("x")
		b.Start()
		m := b.expect("x")[0]
		if m.Persistence != message.Transient || m.Deadline().Sub(epoch) != time.Hour || m.Priority.Or(0) != 7 || sourcetest.Property(m, "site") != "3" {
			b.t.Fatalf("%+v", m)
		}
	})
}

func TestFetchingStopsWhileTheDiskIsBehind(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.After, b.settings.Unstored = "delete", inflow.Thresholds{High: 3}
		b.Start().Poll()
		b.Hub.Disk(broker.DefaultHost).Hold()
		b.put("a", "b", "c", "d", "e")
		b.pass(90 * time.Second)
		if b.snapshot().fetched != 3 || len(b.snapshot().items) != 5 {
			b.t.Fatalf("fetched %d, and left %d", b.snapshot().fetched, len(b.snapshot().items))
		}
		b.Hub.Disk(broker.DefaultHost).Release()
		b.expect("a", "b", "c", "d", "e")
		if len(b.snapshot().items) != 0 {
			b.t.Fatalf("left %v", b.snapshot().items)
		}
	})
}

func TestTheBacklogStopsAFlowAtHighAndResumesItAtLow(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.Every, b.settings.Backlog = new(day), inflow.Thresholds{High: 4, Low: new(1)}
		b.put("a", "b", "c", "d", "e", "f", "g", "h", "i")
		b.Start()
		for _, step := range []struct{ take, waiting int }{{0, 4}, {2, 2}, {1, 4}} {
			if step.take > 0 {
				b.Receive(step.take)
			}
			b.pass(time.Minute)
			if b.Waiting() != step.waiting || b.Flow.Status().State != flow.Throttled {
				b.t.Fatalf("%d wait, want %d; the flow is %+v", b.Waiting(), step.waiting, b.Flow.Status())
			}
		}
		b.expect("d", "e", "f", "g")
		b.pass(time.Second)
		b.expect("h", "i")
	})
}

func TestAFullTargetHoldsTheFlowBackAndLosesNothing(t *testing.T) {
	queues := map[string]broker.Settings{"taken": {MaxMessages: new(int64(2))}}
	onBench(t, broker.Config{Hosts: map[string]broker.HostConfig{broker.DefaultHost: {Queues: queues}}}, func(b *bench) {
		b.from.After = "delete"
		b.put("a", "b", "c")
		b.Start()
		b.pass(time.Minute)
		if b.Flow.Status().State != flow.Throttled || b.snapshot().items["c"] == "" {
			b.t.Fatalf("the far end has %v; the flow is %+v", b.snapshot().items, b.Flow.Status())
		}
		b.expect("a", "b")
		b.pass(time.Second)
		b.expect("c")
	})
}

func TestBadItemsAreKeptAndBlockNothing(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		b.from.After = "delete"
		b.items = map[string]string{"a": strings.Repeat("x", sourcetest.MaxSize+1), "b": "locked", "c": "garbage", "d": "fine"}
		b.Start()
		b.pass(150 * time.Second)
		b.expect("d")
		letters := b.drain(dead)
		if len(letters) != 1 || string(letters[0].Body) != "garbage" || sourcetest.Property(letters[0], message.DeadDetailProperty) != "c: is no invoice" {
			b.t.Fatalf("the dead letters are %+v", letters)
		}
		// Only the locked one is worth fetching at each of the three polls.
		if s := b.Flow.Status(); s.SetAside != 2 || s.Healthy || len(b.snapshot().items) != 2 || b.snapshot().fetched != 6 {
			b.t.Fatalf("%d fetched, %d left; the flow is %+v", b.snapshot().fetched, len(b.snapshot().items), s)
		}
		b.change(func(f *shelf) { f.items = map[string]string{"b": "unlocked"} })
		b.pass(time.Minute)
		b.expect("b")
		if !b.Flow.Status().Healthy {
			b.t.Fatalf("%+v", b.Flow.Status())
		}
	})
}

func TestKeysAreForgottenOnlyOnceACompleteListingLacksThem(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		for i := range 600 {
			b.put(fmt.Sprint(i))
		}
		b.Start().Receive(600)
		b.Crash()
		b.Start().ExpectNoMore()
		for _, step := range []struct {
			change func(*shelf)
			keys   int
		}{
			{func(f *shelf) { f.items, f.down["a"] = map[string]string{"7": "7"}, true }, 600},
			{func(f *shelf) { f.down["a"], f.partial = false, true }, 600},
			{func(f *shelf) { f.partial = false }, 1},
		} {
			b.change(step.change)
			b.pass(2 * time.Minute)
			if b.storedKeys() != step.keys {
				b.t.Fatalf("%d keys are stored, want %d", b.storedKeys(), step.keys)
			}
		}
		b.put("8")
		b.pass(time.Minute)
		b.expect("8")
	})
}

// Format 1 can have a node's name in a key's place, for a cluster's flow from a local folder.
func TestKeysStoredWithANodeStillCountAndBecomeTheFlowsOwn(t *testing.T) {
	onBench(t, broker.Config{}, func(b *bench) {
		tx := b.Hub.Session().Begin()
		if err := errors.Join(tx.Remember("test", "i1", "shelf://a on mq1"), tx.Remember("test", "i2", "shelf://a on mq2"), tx.Commit()); err != nil {
			b.t.Fatal(err)
		}
		b.put("1", "3")
		b.Start()
		b.pass(2 * time.Minute)
		b.expect("3")
		b.put("2")
		b.pass(time.Minute)
		b.expect()
		b.change(func(f *shelf) { clear(f.items) })
		b.pass(2 * time.Minute)
		if b.storedKeys() != 0 {
			b.t.Fatalf("%d keys are left", b.storedKeys())
		}
	})
}

func TestCheckNamesTheKeyAtFault(t *testing.T) {
	type options = inflow.Options
	for want, spoil := range map[string]func(*options, *shelfConfig){
		"from: cron: give every or cron":   func(_ *options, c *shelfConfig) { c.Cron, c.Every = "@daily", new(day) },
		`from: cron: "0 0 30 2 *" never`:   func(_ *options, c *shelfConfig) { c.Cron = "0 0 30 2 *" },
		"from: cron: expected 5 to 6":      func(_ *options, c *shelfConfig) { c.Cron = "0 6" },
		`from: time_zone: "Paris"`:         func(_ *options, c *shelfConfig) { c.Cron, c.TimeZone = "@daily", "Paris" },
		"from: continuous:":                func(_ *options, c *shelfConfig) { c.Continuous = new(true) },
		"from: urls: ftp://b":              func(_ *options, c *shelfConfig) { c.URL, c.URLs = "", []string{"shelf://a", "ftp://b"} },
		"low: must be":                     func(o *options, _ *shelfConfig) { o.Settings.Backlog = inflow.Thresholds{High: 2, Low: new(2)} },
		"trigger: is also the flow's":      func(o *options, _ *shelfConfig) { o.Settings.Trigger = &o.To },
		`overridable: a shelf: source has`: func(o *options, _ *shelfConfig) { o.Settings.Overridable = []string{"colour"} },
		"overridable: only the config":     func(o *options, _ *shelfConfig) { o.Settings.Overridable = []string{"password"} },
	} {
		from := new(shelfConfig)
		from.URL = "shelf://a"
		o := options{Scheme: acquisition.Scheme{Names: []string{"shelf"}}, From: from, To: message.Queue("taken")}
		o.Settings.Trigger = &trigger
		spoil(&o, from)
		if err := inflow.Check(o); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
