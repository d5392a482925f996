package gateway_test

import (
	"strings"
	"testing"
)

func TestAnAdministratorWithPermissionsManagesButReadsNoMore(t *testing.T) {
	o := operate(t, "queues: {open: {}, secret: {audit: {for: 1h}}}")
	o.ask("POST /api/v1/messages?destination=secret", "private", 200)
	o.ask("PUT /api/v1/users/boss", `{password: p, admin: true, permissions: {/: {read: "^open$"}}}`, 201)
	o.user = "boss"
	o.ask("GET /api/v1/users", "", 200, `"permissions":{"/":{"configure":"","write":"","read":"^open$"}}`)
	o.ask("GET /api/v1/messages?destination=open", "", 200)
	for _, path := range []string{"messages?destination=secret", "messages/export?destination=secret", "records/audit/messages?destination=secret", "backup"} {
		o.ask("GET /api/v1/"+path, "", 403)
	}
	if strings.Contains(string(o.ask("GET /api/v1/messages", "", 200)), "private") {
		t.Error("a search of all queues shows the message")
	}
	o.ask("PUT /api/v1/vhosts/lab", "{}", 201)
	o.ask("PUT /api/v1/queues/q?vhost=lab", "{}", 201)
	o.ask("DELETE /api/v1/vhosts/lab", "", 200)
	o.ask("PATCH /api/v1/users/boss", `{permissions: {lab: {}}}`, 422, "no such virtual host")
	o.ask("PATCH /api/v1/users/boss", `{permissions: {/: {read: ".*"}}}`, 200)
	o.ask("GET /api/v1/backup", "", 200)
}

func TestAMonitorWithPermissionsSeesNoUsers(t *testing.T) {
	o := operate(t, "queues: {q: {}}")
	o.ask("PUT /api/v1/users/watcher", `{password: p, monitor: true, permissions: {}}`, 201)
	o.user = "watcher"
	for _, path := range []string{"users", "users/ops", "changes"} {
		o.ask("GET /api/v1/"+path, "", 403)
	}
	if strings.Contains(string(o.ask("GET /api/v1/definitions", "", 200, `"name":"q"`)), "ops") {
		t.Error("the definitions show a user")
	}
}

func TestAnAdministratorThatOnlyManagesHasJustItsPatterns(t *testing.T) {
	o := operate(t, "queues: {open: {}, secret: {}}")
	private, err := o.client.TemporaryQueue(t.Context())
	o.must(err)
	o.ask("PUT /api/v1/users/boss", `{password: p, admin: true, manage_only: true, read: [open, /topic/open]}`, 201)
	o.ask("GET /api/v1/messages?destination="+private, "", 200)
	o.user = "boss"
	o.ask("GET /api/v1/users", "", 200, `"manage_only":true`)
	o.ask("GET /api/v1/messages?destination=open", "", 200)
	for _, path := range []string{"messages?destination=secret", "backup"} {
		o.ask("GET /api/v1/"+path, "", 403)
	}
	o.ask("GET /api/v1/messages?destination="+private, "", 409, "locked")
	o.ask("POST /api/v1/messages?destination=open", "1", 403)
	o.ask("PUT /api/v1/subscriptions/all", `{"topic": "/topic/#"}`, 204)
	o.user = "ops"
	o.ask("POST /api/v1/messages?destination=/topic/open", "1", 200, `"routed":true`)
	o.ask("POST /api/v1/messages?destination=/topic/secret", "1", 200, `"routed":false`)
}
