package inflow_test

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

// A shelf is a far end in memory. An item's name is its key.
type shelf struct {
	mu      sync.Mutex
	items   map[string]string
	down    map[string]bool          // by host
	pause   map[string]time.Duration // that a host which is down asks for
	failure error                    // of every poll
	partial bool
	polls   []poll
	fetched int
}

type poll struct {
	at            time.Duration // since the test began
	host, pattern string
}

type shelfConfig struct {
	acquisition.From `yaml:",inline"`

	Pattern string `yaml:"pattern"`
	After   string `yaml:"after" enum:"keep,delete"`

	shelf *shelf
}

func (c *shelfConfig) NewSource(env acquisition.Env) (acquisition.Source, error) {
	return &shelfSource{shelfConfig: c, host: env.Target.URL.Host}, nil
}

type shelfSource struct {
	*shelfConfig
	host string
}

// epoch is where synctest's clock starts: a Saturday.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (s *shelfSource) Poll(ctx context.Context, in acquisition.Intake) error {
	var l acquisition.Listing
	var items map[string]string
	var down bool
	var failure error
	var pause time.Duration
	s.shelf.change(func(f *shelf) {
		f.polls = append(f.polls, poll{time.Since(epoch), s.host, s.Pattern})
		items, down, l.Partial = maps.Clone(f.items), f.down[s.host], f.partial
		pause, failure = f.pause[s.host], f.failure
	})
	if failure != nil {
		return failure
	}
	if down && pause > 0 {
		return acquisition.Defer(errors.New(s.host+" is busy"), pause)
	}
	if down {
		return errors.New(s.host + " is down")
	}
	for _, name := range slices.Sorted(maps.Keys(items)) {
		if wanted, _ := path.Match(s.Pattern, name); wanted {
			l.Keys = append(l.Keys, name)
		}
	}
	l.Fetch = func(ctx context.Context, batch []int) error {
		for _, i := range batch {
			s.shelf.change(func(f *shelf) { f.fetched++ })
			if err := take(ctx, in, l.Keys[i], items[l.Keys[i]]); err != nil {
				return err
			}
		}
		return nil
	}
	if s.After == "delete" {
		l.Finish = func(_ context.Context, batch []int) error {
			for _, i := range batch {
				s.shelf.change(func(f *shelf) { delete(f.items, l.Keys[i]) })
			}
			return nil
		}
	}
	return in.Take(ctx, l)
}

func take(ctx context.Context, in acquisition.Intake, name, text string) error {
	m := &message.Message{Body: []byte(text), Properties: message.Properties{{Name: "name", Value: message.String(name)}}}
	item := acquisition.Item{Key: name, Messages: []*message.Message{m}}
	switch text {
	case "locked":
		in.SetAside(name, name, errors.New("permission denied"))
		return nil
	case "sealed":
		in.SetAside(name, name, acquisition.Permanent(errors.New("cannot be opened")))
		return nil
	case "garbage":
		item.Unreadable = errors.New("is no invoice")
	}
	return in.Put(ctx, item)
}

func (s *shelfSource) Probe(context.Context) error { return nil }
func (s *shelfSource) Close() error                { return nil }

func (f *shelf) change(do func(*shelf)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do(f)
}

// snapshot copies the fields that a running flow changes.
func (f *shelf) snapshot() *shelf {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &shelf{items: maps.Clone(f.items), polls: slices.Clone(f.polls), fetched: f.fetched}
}

// A bench is a flow from a shelf, on a clock that moves only when all is quiet.
type bench struct {
	*sourcetest.Rig
	*shelf
	t        *testing.T
	from     *shelfConfig
	settings *inflow.Settings
}

func onBench(t *testing.T, config broker.Config, test func(*bench)) {
	synctest.Test(t, func(t *testing.T) {
		far := &shelf{items: map[string]string{}, down: map[string]bool{}}
		from := &shelfConfig{Pattern: "*", shelf: far}
		from.URL = "shelf://a"
		rig := sourcetest.NewRig(t, acquisition.Scheme{Names: []string{"shelf"}, Every: time.Minute}, from, config)
		test(&bench{Rig: rig, shelf: far, t: t, from: from, settings: &rig.Options.Settings})
	})
}

func (b *bench) put(names ...string) {
	for _, name := range names {
		b.change(func(f *shelf) { f.items[name] = name })
	}
}

func (b *bench) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// drain takes all that a queue holds.
func (b *bench) drain(queue message.Destination) []*message.Message {
	synctest.Wait()
	if n := b.Hub.Destination(queue).Ready; n > 0 {
		return b.Hub.Receive(queue, n)
	}
	return nil
}

// expect takes all that the target holds, which must be the items named.
func (b *bench) expect(names ...string) []*message.Message {
	b.t.Helper()
	messages := b.drain(b.Options.To)
	var got []string
	for _, m := range messages {
		got = append(got, sourcetest.Property(m, "name"))
	}
	if !slices.Equal(got, names) {
		b.t.Fatalf("took %q, want %q; the flow is %+v", got, names, b.Flow.Status())
	}
	return messages
}

func (b *bench) expectPolls(want ...time.Duration) {
	b.t.Helper()
	var got []time.Duration
	for _, p := range b.snapshot().polls {
		got = append(got, p.at)
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("polled at %v, want %v", got, want)
	}
}

func (b *bench) storedKeys() int {
	keys, err := b.Hub.Session().Keys(b.Options.Name)
	if err != nil {
		b.t.Fatal(err)
	}
	return len(keys)
}
