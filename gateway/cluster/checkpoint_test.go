package cluster

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/replica"
)

func TestAFollowerWritesACheckpointOnlyWhenThatSparesATakeoverMuch(t *testing.T) {
	const mib = 1 << 20
	now := time.Now()
	for name, c := range map[string]struct {
		size, grown               int64
		quiet, recent, failed, is bool
	}{
		"traffic that is consumed at once":  {size: 40, grown: 5000},
		"a small journal that is quiet":     {size: 20, grown: 20, quiet: true},
		"a larger one that is quiet":        {size: 30, grown: 30, quiet: true, is: true},
		"a backlog that stands still":       {size: 5000, grown: 1, quiet: true},
		"a trickle beside a backlog":        {size: 5000, grown: 7},
		"a million acknowledgements":        {size: 5000, grown: 9, is: true},
		"as much, just after a checkpoint":  {size: 5000, grown: 9, recent: true},
		"a flood, just after a checkpoint":  {size: 5000, grown: 96, recent: true, is: true},
		"a flood, just after a failure":     {size: 5000, grown: 96, recent: true, failed: true},
		"a flood, some time after that":     {size: 5000, grown: 96, failed: true, is: true},
		"block files that were begun again": {size: 5000, grown: -50, is: true},
	} {
		f := followed{covered: 100 * mib, written: (100 + c.grown) * mib, failed: c.failed}
		if c.recent {
			f.tried = now
		}
		if due := isWorthACheckpoint(c.size*mib, c.quiet) && f.isDue(c.size*mib, c.quiet, now); due != c.is {
			t.Errorf("%s: a checkpoint is due: %v", name, due)
		}
	}
}

func TestATakeoverInterruptsTheWorkOnItsIndexAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := nodeWithReports()
		n.running, n.caughtUp, n.state.Journals = t.Context(), map[string]bool{"/": true}, map[string]replica.Journal{"/": {}}
		working := false
		work := func(ctx context.Context) error {
			working = true
			<-ctx.Done()
			time.Sleep(time.Second)
			working = false
			return nil
		}
		go func() { _ = n.whileFollowing("/", work) }()
		synctest.Wait()
		n.interruptIndexing("other")
		if !working {
			t.Fatal("the takeover of another virtual host has ended the work")
		}
		n.interruptIndexing("/")
		if working {
			t.Fatal("the takeover goes on beside the work")
		}
		n.leaderships = map[string]*leadership{"/": {}}
		if n.whileFollowing("/", func(context.Context) error { return nil }) == nil {
			t.Fatal("a leader works on a follower's index")
		}
	})
}

// A slowHub takes long over each replay, and loses its index in the first.
type slowHub struct {
	Hub
	replays int
}

func (h *slowHub) Open(string) error {
	time.Sleep(time.Minute)
	h.replays++
	if h.replays == 1 {
		return fmt.Errorf("restore: %w", journal.ErrIndexLost)
	}
	return nil
}

func TestATakeoverThatLosesTheIndexReplaysAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, hub := nodeWithReports(), new(slowHub)
		n.running, n.hub = t.Context(), hub
		if err := n.open(&leadership{vhost: "/", ctx: t.Context()}); errors.Is(err, journal.ErrIndexLost) || hub.replays != 2 {
			t.Fatalf("after %d replays: %v", hub.replays, err)
		}
	})
}
