//go:build unix

package gateway

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func TestReloadReachesLiveConnections(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `
users:
  kept: {password: p, admin: true}
  curbed: {password: p, write: "*", create: "*"}
  gone: {password: p, admin: true}
`)
	kept, curbed, gone := loggedIn(t, hub, "kept", "p"), loggedIn(t, hub, "curbed", "p"), loggedIn(t, hub, "gone", "p")
	hubtest.Contains(t, curbed.send("/queue/a"), "RECEIPT")
	hubtest.Contains(t, hub.Reload(`
users:
  kept: {password: p, admin: true}
  curbed: {password: p, write: /queue/b}
queues:
  a: {max_messages: 2}
`), "reloaded")
	hubtest.Contains(t, gone.next(), "ERROR")
	hubtest.Contains(t, curbed.send("/queue/a"), "ERROR")
	hubtest.Contains(t, kept.send("/queue/a"), "RECEIPT")
	hubtest.Contains(t, kept.send("/queue/a"), "ERROR")
}

func TestARefusedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	const listen = "listen: {stomp: \"${ADDR_STOMP}\"}\n"
	hub := hubtest.Start(t, listen+"users: {ops: {password: old, admin: true}}")
	client := loggedIn(t, hub, "ops", "old")
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	const users = "users: {ops: {password: new, admin: true}}\n"
	for config, want := range map[string]string{
		users + "limits: {memry: 1GiB}":                            "sluice.yaml:2: limits: unknown key",
		users + "listen: {stomp: '" + taken.Addr().String() + "'}": "already in use",
	} {
		hubtest.Contains(t, hub.Reload(config), "reload refused", want)
		hubtest.Contains(t, client.send("/queue/a"), "RECEIPT")
		loggedIn(t, hub, "ops", "old")
	}
}

func TestReloadMovesAListenerAndKeepsItsClients(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	client := loggedIn(t, hub, "guest", "guest")
	hubtest.Contains(t, hub.Reload(`listen: {stomp: "${ADDR_MOVED}"}`), "reloaded")
	hubtest.Contains(t, stompOn(dial(t, hub.Addr("moved"))).ask("CONNECT"), "CONNECTED")
	hubtest.Contains(t, client.send("/queue/a"), "RECEIPT")
	if conn, err := net.Dial("tcp", hub.Addr("stomp")); err == nil {
		conn.Close()
		t.Error("the old address still accepts")
	}
}

func TestReloadTouchesOnlyTheFlowsThatChanged(t *testing.T) {
	t.Parallel()
	hub := hubtest.New(t, `
flows:
  same: {from: "file:in", to: a}
  changed: {from: "file:in", to: b}
  removed: {from: "file:in", to: c}
`)
	hubtest.WriteFile(t, filepath.Join(hub.Dir, "in", ".keep"), "")
	hub.Start()
	hub.Await("every flow to poll", func() bool {
		return !slices.ContainsFunc(parse[api.Status](t, hub.CLI("status", "--json")).Flows, func(f api.Flow) bool { return f.Polls == 0 })
	})
	hub.CLI("flow", "stop", "same")
	hub.CLI("flow", "stop", "changed")
	hub.Reload(`
flows:
  added: {from: "file:in", to: d}
  changed: {from: "file:in", to: e}
  same:   # laid out in another way
    to: a
    from: file:in
`)
	var got []string
	for _, f := range parse[api.Status](t, hub.CLI("status", "--json")).Flows {
		if f.State == "stopped" {
			f.To += map[bool]string{false: " stopped", true: " stopped and rebuilt"}[f.Polls == 0]
		}
		got = append(got, f.Name+" "+f.To)
	}
	if want := "added /queue/d, changed /queue/e stopped and rebuilt, same /queue/a stopped"; strings.Join(got, ", ") != want {
		t.Errorf("the flows are %q, want %s", got, want)
	}
}

func TestStoppingWaitsForNoClient(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	client := loggedIn(t, hub, "guest", "guest")
	hubtest.Contains(t, client.send("/queue/kept"), "RECEIPT")
	dial(t, hub.Addr("amqp"))
	waiting := hubtest.Spawn(t, hub.Command("receive", "empty", "--wait", "1h"))
	hub.Await("the receiver", func() bool { return strings.Contains(hub.CLI("status", "--json"), "/queue/empty") })

	hub.Stop()
	if strings.Contains(hub.Log(), "stop_timeout") || waiting.Wait() == 0 {
		t.Fatal(hub.Log(), waiting.Log())
	}
	hub.Start()
	hubtest.Contains(t, hub.CLI("status", "--json"), `"name":"/queue/kept","ready":1`)
}

func TestRemovingAKeyDeletesNoMessage(t *testing.T) {
	t.Parallel()
	const config = "queues: {named: {max_messages: 1}}\nvhosts: {lab: }"
	hub := hubtest.Start(t, config)
	hub.CLI("send", "named", "one")
	hub.CLI("send", "named", "in the lab", "--vhost", "lab")
	hubtest.Contains(t, hub.Reload(""), "reloaded")
	hub.CLI("send", "named", "two")
	hubtest.Contains(t, hubtest.Run(t, hub.Command("status", "--vhost", "lab")).Stderr, "lab")
	hub.Restart()
	hubtest.Contains(t, hub.CLI("receive", "named", "--count", "2"), "one\ntwo\n")
	hubtest.Contains(t, hub.Reload(config), "reloaded")
	hubtest.Contains(t, hub.CLI("receive", "named", "--count", "1", "--vhost", "lab"), "in the lab")
}
