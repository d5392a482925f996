package gateway_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/distribution/sinktest"
)

func TestAnAdministratorDeadLettersWhatAFlowHolds(t *testing.T) {
	o := operate(t, `flows: {typo: {from: orders, to: "http://127.0.0.1:1/{{.missing}}", hold_after: 1}}`)
	await := func(part string) {
		sinktest.Eventually(t, "the flow shows "+part, func() bool { return strings.Contains(string(o.ask("GET /api/v1/flows", "", 200)), part) })
	}
	o.ask("POST /api/v1/flows/typo/dead-letter", "", 409, "holds no messages")
	for range 3 {
		o.ask("POST /api/v1/messages?destination=orders", "x", 200)
	}
	await(`"holding":true`)
	o.ask("GET /metrics", "", 200, `sluice_flow_healthy{flow="typo",vhost="/"} 0`, `sluice_flow_dead_letters_total{flow="typo",vhost="/"} 1`)
	o.user = "eye"
	o.ask("POST /api/v1/flows/typo/dead-letter", "", 403)
	o.user = "ops"
	o.ask("POST /api/v1/flows/typo/dead-letter", "", 200)
	await(`"dead_letters":3`)
}
