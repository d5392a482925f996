package spec

import (
	"fmt"
	"strings"
	"testing"
)

const namedConnections = `
connections:
  rabbit: amqp://127.0.0.1
  other: {url: "amqp://127.0.0.1:5673", password: %s}
  active: stomp://127.0.0.1
flows:
  f: {%s}`

func TestFaultsInBridgesNameTheirCause(t *testing.T) {
	for flow, want := range map[string]string{
		`from: a, to: {connection: rabit, queue: a}`:                          `there is no connection "rabit"`,
		`from: a, to: {connection: [], queue: a}`:                             "names no connection",
		`from: a, to: {connection: rabbit, user: x, queue: a}`:                "user: belongs to the connection",
		`from: a, to: {connection: [rabbit, other], queue: a}`:                "need choose_by",
		`from: a, to: {connection: [rabbit, rabbit], choose_by: s, queue: a}`: "each once",
		`from: a, to: {connection: [rabbit, active], choose_by: s, queue: a}`: "of one kind",
		`from: a, to: {url: "amqp://127.0.0.1", choose_by: s, queue: a}`:      "needs connection",
		`from: {connection: [rabbit, other], choose_by: s, queue: a}, to: a`:  "only to can choose",
		`from: a, to: {connection: rabbit}`:                                   "queue: is required",
		`from: a, to: {connection: rabbit, queue: a, exchange: b}`:            "not both",
		`from: {connection: rabbit, queue: a, prefetch: 70000}, to: a`:        "from 1 to 32767",
		`from: {url: "amqp://127.0.0.1?heartbeat=5", queue: a}, to: a`:        "nothing after ?",
		`from: {connection: active}, to: a`:                                   `"destination" is required`,
		`from: a, to: "amqp10://127.0.0.1"`:                                   `"destination" is required`,
		`from: a, to: {url: "nats://127.0.0.1", subject: "a.>"}`:              "wildcard",
		`from: {url: "nats://127.0.0.1", subject: a, every: 1m}, to: a`:       "keeps nothing between polls",
	} {
		_, err := Parse("sluice.yaml", fmt.Appendf(nil, namedConnections, "word", flow), Options{})
		if err == nil || !strings.HasPrefix(err.Error(), "sluice.yaml:7: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v; want %q", flow, err, want)
		}
	}
}

func TestChangingAConnectionRestartsOnlyItsFlows(t *testing.T) {
	for connection, want := range map[string]bool{"rabbit": true, "other": false} {
		with := func(password string) *Flow {
			c, err := Parse("sluice.yaml", fmt.Appendf(nil, namedConnections, password, "from: a, to: {queue: a, connection: "+connection+"}"), Options{})
			if err != nil {
				t.Fatal(err)
			}
			return c.definitions[Place{Kind: Flows, VHost: "/", Name: "f"}].Flow
		}
		if same := with("old").Same(with("new")); same != want {
			t.Errorf("a flow on %s runs on: %v", connection, same)
		}
	}
}
