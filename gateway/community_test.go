package gateway_test

import "testing"

func TestOnlyTrustedOwnersGiveScripts(t *testing.T) {
	o := operate(t, "")
	const configure = "POST /api/v1/community/configure"
	steps := func(step string) string { return `{"channel": "c", "settings": {"steps": [` + step + `]}}` }
	scripts := []string{
		`{"transform": {"jq": "."}}`, `{"transform": {"template": "x"}}`, `{"filter": {"jq": "."}}`, `{"properties": {"set": {"a": "{{1}}"}}}`,
		`{"route": {"rules": [{"jq": ".", "to": ["/topic/sluice.channel.world"]}]}}`,
	}
	o.ask("POST /api/v1/community/enable", "", 200)
	o.ask("POST /api/v1/community/register", `{"member": "shop"}`, 200)
	o.ask("POST /api/v1/community/create", `{"channel": "c", "as": "shop"}`, 200)
	o.ask(configure, steps(scripts[0]), 200)
	o.user = "shop"
	o.ask(configure, `{"channel": "c", "settings": {"encrypt": null}}`, 200, `"jq"`)
	for _, script := range scripts {
		o.ask(configure, steps(script), 422, "community.scripts")
	}
	o.ask(configure, steps(`{"filter": "a = 1"}, {"properties": {"set": {"a": "b"}}}`), 200)
	o.user = "ops"
	o.ask("GET /metrics", "", 200, `sluice_step_messages_total{on="/topic/sluice.channel.c",step="1-filter",vhost="/"} 0`)
	o.ask("POST /api/v1/community/enable", `{"policy": {"scripts": "owners"}}`, 200)
	o.user = "shop"
	for _, script := range scripts {
		o.ask(configure, steps(script), 200)
	}
}
