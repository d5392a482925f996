//go:build interop

package cluster

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// dial returns a client that goes from node to node by itself.
func dial(t *testing.T, c *hubtest.Cluster) (context.Context, *client.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*hubtest.Patience)
	t.Cleanup(cancel)
	var urls []string
	for _, n := range c.Nodes {
		urls = append(urls, "sluice://"+n.Addr("native"))
	}
	conn, err := client.Dial(ctx, urls[0], &client.Options{Failover: urls[1:], User: user, Password: password})
	hubtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return ctx, conn
}

func bodies(t *testing.T, n *hubtest.Node, from string) []string {
	t.Helper()
	return strings.Fields(insist(t, n, "receive", from, "--count", "0", "--wait", "1s"))
}

// drip calls each with 0, 1, 2 and so on until the function that it returns is
// called, which says how often that was.
func drip(t *testing.T, each func(i int)) func() int {
	ctx, stop := context.WithCancel(t.Context())
	count := make(chan int, 1)
	go func() {
		defer close(count)
		i := 0
		for ; ctx.Err() == nil; i++ {
			each(i)
			time.Sleep(25 * time.Millisecond)
		}
		count <- i
	}()
	t.Cleanup(func() { <-count })
	return func() int {
		stop()
		return <-count
	}
}

func numbers(count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf("%06d", i))
	}
	return all
}

func TestStateSurvivesFailover(t *testing.T) {
	t.Parallel()
	kept, taken := t.TempDir(), t.TempDir()
	c := newCluster(t, 3, fmt.Sprintf(`
flows:
  kept: {shared: true, from: {url: "file://%s", every: 100ms, settle: 100ms, marker: .done, after: keep}, to: /queue/kept}
  taken: {shared: true, from: {url: "file://%s", every: 100ms, settle: 100ms, marker: .done, after: delete}, to: /queue/taken}
`, kept, taken))
	c.Start()
	a := c.Nodes[0]
	awaitWhole(t, a, 3)
	ctx, conn := dial(t, c)

	a.CLI("queue", "create", "small", "max_messages=1")
	a.CLI("user", "create", "shop", "password=secret", "write=/queue/small")
	a.CLI("vhost", "create", "later")
	insist(t, a, "send", "--vhost", "later", "carts", "cart")
	a.CLI("subscription", "create", "audit", "/topic/orders.#")
	a.CLI("send", "/topic/orders.new", "before")
	a.CLI("send", "once", "first", "--dedup-key", "k")
	a.CLI("send", "scheduled", "distant", "--delay", "1d")
	a.CLI("send", "held", "settled")
	for _, xid := range []string{"to-commit", "to-roll-back"} {
		tx, err := conn.Begin(ctx)
		hubtest.Must(t, err)
		hubtest.Must(t, tx.Send(ctx, "/queue/prepared", client.Text(xid)))
		if xid == "to-roll-back" {
			held, err := conn.Get(ctx, "/queue/held", "")
			hubtest.Must(t, err)
			hubtest.Must(t, tx.Ack(held))
		}
		hubtest.Must(t, tx.Prepare(ctx, xid))
	}

	stopFiles := drip(t, func(i int) {
		for _, dir := range []string{kept, taken} {
			name := fmt.Sprintf("%06d", i)
			hubtest.WriteFile(t, filepath.Join(dir, name), name)
			hubtest.WriteFile(t, filepath.Join(dir, name+".done"), "")
		}
	})
	stopSends := drip(t, func(i int) {
		if err := conn.Post(ctx, "/queue/posted", client.Text(fmt.Sprintf("%06d", i)), nil); err != nil {
			t.Errorf("posting: %v", err)
		}
	})
	awaitNewFile := func(n *hubtest.Node) {
		count := func() int { return strings.Count(insist(t, n, "browse", "kept", "--json", "--limit", "100000"), "\n") }
		n.Await("the flow's queue", func() bool { return strings.Contains(insist(t, n, "status"), "/queue/kept") })
		before := count()
		n.Await("the flow to take a file", func() bool { return count() > before })
	}
	awaitNewFile(a)

	// The node that has seen all this dies with its disk. Its successor then hands over.
	a.CLI("send", "scheduled", "soon", "--delay", "3s")
	first := leaderOf(t, c, "/")
	first.Wipe()
	second := leaderOf(t, c, "/")
	awaitNewFile(second)
	first.Start()
	awaitWhole(t, first, 3)
	second.Stop()
	n := first
	awaitNewFile(n)
	files, sends := stopFiles(), stopSends()
	hubtest.Must(t, conn.Flush(ctx))

	equal := func(t *testing.T, got []string, want ...string) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for name, check := range map[string]func(t *testing.T){
		"scheduled messages": func(t *testing.T) {
			hubtest.Contains(t, insist(t, n, "receive", "scheduled", "--wait", "1m"), "soon")
			equal(t, bodies(t, n, "scheduled"))
			hubtest.Contains(t, insist(t, n, "browse", "scheduled", "--json"), "distant")
		},
		"a durable subscription": func(t *testing.T) {
			insist(t, n, "send", "/topic/orders.paid", "after")
			equal(t, bodies(t, n, "/subscription/audit"), "before", "after")
		},
		"prepared transactions": func(t *testing.T) {
			xids, err := conn.Recover(ctx)
			hubtest.Must(t, err)
			equal(t, slices.Sorted(slices.Values(xids)), "to-commit", "to-roll-back")
			equal(t, bodies(t, n, "held"))
			hubtest.Must(t, conn.CommitPrepared(ctx, "to-commit"))
			hubtest.Must(t, conn.RollbackPrepared(ctx, "to-roll-back"))
			equal(t, bodies(t, n, "prepared"), "to-commit")
			equal(t, bodies(t, n, "held"), "settled")
		},
		"definitions": func(t *testing.T) {
			send := n.Command("send", "small", "fits")
			send.Env = append(send.Env, "SLUICE_USER=shop", "SLUICE_PASSWORD=secret")
			hubtest.Output(t, send)
			hubtest.Contains(t, refused(t, n.Hub, 1, "send", "small", "too many"), "full")
			hubtest.Contains(t, insist(t, n, "receive", "--vhost", "later", "carts"), "cart")
		},
		"de-duplication keys": func(t *testing.T) {
			insist(t, n, "send", "once", "second", "--dedup-key", "k")
			equal(t, bodies(t, n, "once"), "first")
		},
		"the Go client sends each message once": func(t *testing.T) { equal(t, bodies(t, n, "posted"), numbers(sends)...) },
		"flows take each item once": func(t *testing.T) {
			for _, queue := range []string{"kept", "taken"} {
				var got []string
				n.Await("every file", func() bool {
					got = append(got, bodies(t, n, queue)...)
					return len(got) >= files
				})
				equal(t, slices.Sorted(slices.Values(got)), numbers(files)...)
			}
		},
	} {
		t.Run(name, check)
	}
}
