//go:build interop

package cluster

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const keyed = "encryption_keys: {main: 000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f}\n"

// onDisk kills the nodes, and reports whether any data folder has the text in clear.
func onDisk(t *testing.T, c *hubtest.Cluster, text string) (found bool) {
	t.Helper()
	for _, n := range c.Nodes {
		n.Kill()
		hubtest.Must(t, filepath.WalkDir(n.DataDir(), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			found = found || bytes.Contains(content, []byte(text))
			return err
		}))
	}
	return found
}

func TestANodeThatCannotUseTheDefinitionsServesNothing(t *testing.T) {
	t.Parallel()
	t.Run("it serves the one that keeps them", func(t *testing.T) { defineWithoutKeys(t, "/", "shop") })
	t.Run("it serves another virtual host", func(t *testing.T) { defineWithoutKeys(t, "shop", "/") })
}

// defineWithoutKeys names a key that only one node has, while another node serves held.
func defineWithoutKeys(t *testing.T, held, other string) {
	t.Parallel()
	const vhosts, complaint = "vhosts: {shop: {}}\n", "cannot use the cluster's definitions"
	c := newCluster(t, 3, vhosts)
	a, b, holder := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	a.Configure(keyed + vhosts + c.Section(a))
	c.Start()
	insist(t, a, "user", "create", "leaver", "password=secret", "admin=true")
	insist(t, a, "cluster", "move", held, holder.Name)
	insist(t, a, "cluster", "move", other, a.Name)

	for _, vhost := range []string{other, held} {
		insist(t, a, "queue", "create", "--vhost", vhost, "payroll", "encrypt=main")
	}
	insist(t, a, "send", "--vhost", held, "payroll", "salary-one")
	insist(t, a, "user", "delete", "leaver", "--yes")
	for _, n := range c.Others(a) {
		n.Await("the node to give up", func() bool { return !n.Ready() && strings.Contains(n.Log(), complaint) })
		hubtest.Contains(t, n.CLI("cluster"), "node "+n.Name+" is not ready", "encryption_keys")
		list := n.Command("user", "list")
		list.Env = append(list.Env, "SLUICE_USER=leaver", "SLUICE_PASSWORD=secret")
		hubtest.Contains(t, hubtest.Run(t, list).Stderr, complaint)
		if conn, err := amqp.Dial("amqp://leaver:secret@" + n.Addr("amqp") + "/"); err == nil {
			conn.Close()
			t.Error("a deleted user logs in")
		}
	}
	hubtest.Contains(t, refused(t, a.Hub, 6, "cluster", "move", held, holder.Name), "lacks the cluster's definitions")

	// The two still make a majority. The first to be given the key serves everything.
	since := len(b.Log())
	a.Stop()
	holder.Reload(keyed + vhosts + c.Section(holder))
	holder.AwaitReady()
	insist(t, holder, "send", "--vhost", held, "payroll", "salary-two")
	if strings.Contains(b.Log()[since:], `msg="serving the virtual host"`) {
		t.Error("a node without the key has taken over")
	}
	b.Reload(keyed + vhosts + c.Section(b))
	b.AwaitReady()
	hubtest.Contains(t, insist(t, b, "receive", "--vhost", held, "payroll", "--count", "2"), "salary-one", "salary-two")
	if onDisk(t, c, "salary-") {
		t.Error("a body is stored in clear")
	}
}

func TestEncryptionAndHistorySurviveFailover(t *testing.T) {
	t.Parallel()
	config := keyed + `
queues: {claims: {encrypt: main, audit: {for: 1d}, track: {for: 1d}}}
topics: {prices: {encrypt: main, retain: {for: 1d}}}
`
	c := newCluster(t, 3, config)
	c.Start()
	first := leaderOf(t, c, "/")
	n := c.Others(first)[0]
	insist(t, n, "audit", "start", "notes", "--for", "1d")
	send := func(when string) {
		insist(t, n, "send", "claims", "sealed-claim-"+when)
		insist(t, n, "send", "/topic/prices", "sealed-price-"+when)
		insist(t, n, "send", "notes", "open-note-"+when)
	}
	insist(t, n, "send", "claims", "sealed-claim-settled")
	hubtest.Contains(t, insist(t, n, "receive", "claims"), "sealed-claim-settled")
	send("before")
	retained := insist(t, n, "retain", "read", "/topic/prices", "--json")
	hubtest.Contains(t, retained, "sealed-price-before")

	// A node that serves nothing still keeps the key, and exports what clients have made elsewhere.
	n.Configure(c.Section(n))
	n.Await("a reload without the key to be refused", func() bool {
		return strings.Contains(hubtest.Run(t, n.Command("reload")).Stderr, "is needed by")
	})
	c.Configure(config)
	insist(t, n, "subscription", "create", "watch", "/topic/news.#", "--selector", "urgent")
	insist(t, n, "send", "by-use", "one")
	hubtest.Contains(t, insist(t, n, "definitions"), "by-use: {}", "watch:", "selector: urgent")

	first.Wipe()
	leaderOf(t, c, "/")
	send("after")
	hubtest.Contains(t, insist(t, n, "receive", "claims", "--count", "2"), "sealed-claim-before", "sealed-claim-after")
	lines := func(want []string, args ...string) string {
		t.Helper()
		text := insist(t, n, append(args, "--json")...)
		got := strings.Split(strings.TrimSpace(text), "\n")
		if len(got) != len(want) {
			t.Fatalf("%s gives %q, want %q", args, got, want)
		}
		for i := range want {
			hubtest.Contains(t, got[i], want[i])
		}
		return text
	}
	lines([]string{"sealed-claim-settled", "sealed-claim-before", "sealed-claim-after"}, "audit", "search", "claims")
	lines([]string{"open-note-before", "open-note-after"}, "audit", "search", "notes")
	hubtest.Contains(t, lines([]string{"sealed-price-before", "sealed-price-after"}, "retain", "read", "/topic/prices"), retained)

	journeys := insist(t, n, "track", "show")
	for _, event := range []string{"accepted", "queued", "delivered", "acknowledged"} {
		if got := strings.Count(journeys, " "+event+" "); got != 3 {
			t.Errorf("%d messages were %s, want 3:\n%s", got, event, journeys)
		}
	}

	first.Start()
	if onDisk(t, c, "sealed-") || !onDisk(t, c, "open-note-") {
		t.Error("want only the notes in clear")
	}
}
