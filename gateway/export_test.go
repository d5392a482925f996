package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway"
)

func TestFaultySubscriptionsAndBindingsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"subscriptions: {s: {topic: orders}}":                                      "is a queue",
		"subscriptions: {s: {topic: /exchange/none/k}}":                            "not among the exchanges",
		"subscriptions: {s: {topic: /topic/sluice.channel.a}}":                     "reserved",
		"subscriptions: {s: {topic: /topic/a, selector: 'a >'}}":                   "selector",
		"subscriptions: {s: {topic: /topic/a, user: nobody}}":                      `there is no user "nobody"`,
		"exchanges: {amq.direct: {internal: true}}":                                "cannot be internal",
		"exchanges: {x: {bindings: [{to: q, user: ann}]}}":                         "only those of amq.topic",
		"exchanges: {amq.topic: {type: topic, bindings: [{to: q, user: nobody}]}}": `there is no user "nobody"`,
	} {
		if _, err := gateway.Parse("sluice.yaml", []byte(text+"\nusers: {ann: {}}"), gateway.Options{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func TestTheExportedFileLeavesOutTheSubscriptionOfAUserWhoIsGone(t *testing.T) {
	o := operate(t, "")
	o.ask("PUT /api/v1/users/ann", `{password: p, read: /topic/open}`, 201)
	o.user = "ann"
	o.ask("POST /api/v1/receivers?destination=/topic/%23&subscription=mine", "", 201)
	o.user = "ops"
	o.ask("GET /api/v1/configuration", "", 200, "mine:", "user: ann")
	o.ask("DELETE /api/v1/users/ann", "", 200)
	o.ask("GET /api/v1/configuration", "", 200, `#   in "/", the durable subscription "mine" to "/topic/#", since its user, "ann", is not in the file`)
}
