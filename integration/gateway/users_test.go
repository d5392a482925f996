//go:build unix

package gateway

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

const getStatus = "GET /api/v1/status"

func TestGuestIsOnlyForThisMachine(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	guest, nobody := webAs(t, hub, "guest:guest"), webAs(t, hub, "")
	guest.do(200, getStatus, "")
	guest.do(200, getStatus, "", "Host: localhost:8989")
	nobody.do(401, getStatus, "")
	nobody.do(200, "GET /metrics", "")
	bearer := "Authorization: Bearer " + parse[api.Token](t, guest.do(201, "POST /api/v1/tokens", "")).Token
	for _, header := range []string{"Host: hub.example.org", "X-Forwarded-For: 127.0.0.1", "Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1"} {
		guest.do(401, getStatus, "", header)
		nobody.do(401, getStatus, "", header, bearer)
		nobody.do(401, "GET /metrics", "", header)
		nobody.do(200, "GET /readyz", "", header)
	}
	const send = "POST /api/v1/messages?destination=a"
	guest.do(403, send, "x", "Origin: http://elsewhere.example.org")
	guest.do(200, send, "x", "Origin: "+hub.URL(""))
}

func TestGuestDoesNotComeBack(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	guest := loggedIn(t, hub, "guest", "guest")
	hub.Reload("users: {ops: {password: secret}}")
	hubtest.Contains(t, guest.next(), "ERROR")
	hub.Configure("")
	hub.Restart()
	webAs(t, hub, "guest:guest").do(401, getStatus, "")
	hubtest.Contains(t, hub.Log(), "nobody can log in")
}

func TestTheEnvironmentNamesAnAdministrator(t *testing.T) {
	t.Parallel()
	hub := hubtest.New(t, "")
	file := filepath.Join(hub.Dir, "password")
	hubtest.WriteFile(t, file, "\uFEFFp@ss: w/rd\r\n")
	hub.Env = []string{"SLUICE_USER=root", "SLUICE_PASSWORD_FILE=" + file}
	hub.Start()
	hub.CLI("send", "a", "x")
	loggedIn(t, hub, "root", `p@ss: w/rd`)
	webAs(t, hub, "guest:guest").do(401, getStatus, "")
}

func TestUsersSeeAndDoWhatTheirRightsAllow(t *testing.T) {
	t.Parallel()
	const config = `
queues: {mine: , other: }
flows: {hook: {from: other, to: "https://user:hunter2@127.0.0.1:9/hunter2?key=hunter2", stopped: true}}
vhosts: {lab: {queues: {bench: }}}
groups: {team: {read: /queue/mine, write: /queue/mine}}
users:
  ops: {password: p, admin: true}
  watcher: {password: p, monitor: true}
  app: {groups: team, password: `
	hub := hubtest.Start(t, config+"old}")
	ops, watcher, app := webAs(t, hub, "ops:p"), webAs(t, hub, "watcher:p"), webAs(t, hub, "app:old")

	if s := parse[api.Status](t, app.do(200, getStatus, "")); len(s.Destinations) != 1 || len(s.Flows) != 0 {
		t.Errorf("app sees %+v", s)
	}
	seen := watcher.do(200, getStatus, "") + watcher.do(200, "GET /metrics", "")
	hubtest.Contains(t, seen, "/queue/other", `"hook"`)
	if strings.Contains(seen+hub.Log(), "hunter2") {
		t.Errorf("a secret shows in %s", seen+hub.Log())
	}
	hubtest.Contains(t, ops.do(200, getStatus+"?vhost=lab", ""), "/queue/bench")
	ops.do(404, getStatus+"?vhost=nowhere", "")
	app.do(403, getStatus+"?vhost=lab", "")
	app.do(403, "GET /metrics", "", "Host: hub.example.org")
	watcher.do(200, "GET /metrics", "", "Host: hub.example.org")
	app.do(200, "POST /api/v1/messages?destination=mine", "x")
	app.do(403, "POST /api/v1/messages?destination=other", "x")
	app.do(403, "POST /api/v1/receivers?destination=other", "")
	watcher.do(403, "POST /api/v1/flows/hook/start", "")
	receiver := parse[api.Receiver](t, ops.do(201, "POST /api/v1/receivers?destination=other", ""))
	app.do(404, "POST /api/v1/receivers/"+receiver.ID+"/fetch", "")

	nobody := webAs(t, hub, "")
	bearer := "Authorization: Bearer " + parse[api.Token](t, app.do(201, "POST /api/v1/tokens", "")).Token
	nobody.do(200, getStatus, "", bearer)
	nobody.do(403, "POST /api/v1/tokens", "", bearer)
	hub.Reload(config + "new}")
	nobody.do(401, getStatus, "", bearer)
}
