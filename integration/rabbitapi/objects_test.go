//go:build interop

package rabbitapi

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// The fields that docs/rabbitmq-api.md lists as left out, or as different.
var (
	unlikeInQueues = strings.Fields(`node x-queue-type message_stats messages_details messages_ready_details messages_unacknowledged_details
		memory reductions reductions_details garbage_collection storage_version idle_since recoverable_slaves internal internal_owner
		consumer_capacity consumer_utilisation exclusive_consumer_tag single_active_consumer_tag head_message_timestamp incoming deliveries
		message_bytes_paged_out message_bytes_persistent message_bytes_ram message_bytes_ready message_bytes_unacknowledged
		messages_paged_out messages_persistent messages_ram messages_ready_ram messages_unacknowledged_ram`)
	unlikeInExchanges = strings.Fields(`message_stats incoming outgoing user_who_performed_action`)
)

// RabbitMQ takes seconds to collect these, so they are compared only when a sequence has ended.
var collected = strings.Fields(`messages messages_ready messages_unacknowledged message_bytes consumers policy operator_policy effective_policy_definition`)

// A sequence makes up calls on the queues, exchanges and bindings of one virtual host.
type sequence struct {
	*rand.Rand
	pair
	t     *testing.T
	vhost string
	// limited is the login of a user whose permissions cover some of the names.
	limited string
}

func TestObjectsAreManagedAsOnRabbitMQ(t *testing.T) {
	p := startPair(t)
	eachSeed(t, func(t *testing.T, seed uint64, random *rand.Rand) {
		s := sequence{random, p, t, fmt.Sprint("shop/", seed), fmt.Sprint("clerk", seed, ":secret")}
		s.setUp()
		makers := []func() call{
			s.putQueue, s.putQueue, s.putQueue, s.putExchange, s.putExchange, s.bind, s.bind, s.bind, s.publish, s.publish, s.publish, s.publish,
			s.get, s.get, s.remove, s.changeBinding, s.readQueues, s.readQueues, s.readExchanges, s.readBindings, s.inMissingVHost,
		}
		for range *calls {
			c := pick(random, makers...)()
			c.login = pick(random, "", "", "", s.limited)
			p.same(t, c)
		}
		p.same(t, call{method: "GET", path: s.path("queues"), ignored: unlikeInQueues})
		p.same(t, call{method: "GET", path: s.path("queues") + "?sort=messages&columns=name,messages"})
	})
}

func (s sequence) setUp() {
	user, password, _ := strings.Cut(s.limited, ":")
	for _, c := range []call{
		{path: pathOf("vhosts", s.vhost)},
		{path: pathOf("users", user), body: toJSON(object{"password": password, "tags": "management"})},
		{path: pathOf("permissions", s.vhost, user), body: toJSON(object{"configure": "^a", "write": "^a|events", "read": "^(a|b)"})},
		{path: pathOf("policies", s.vhost, "short"), body: `{"pattern":"^b","definition":{"max-length":4,"expires":3600000}}`},
		{path: pathOf("operator-policies", s.vhost, "shorter"), body: `{"pattern":"b","apply-to":"queues","definition":{"max-length":3}}`},
	} {
		c.method = http.MethodPut
		s.same(s.t, c)
	}
}

func (s sequence) seldom() bool { return s.IntN(8) == 0 }

func (s sequence) path(kind string, names ...string) string {
	return pathOf(slices.Concat([]string{kind, s.vhost}, names)...)
}

func (s sequence) inMissingVHost() call {
	method, path, _ := strings.Cut(pick(s.Rand, "GET queues/no", "GET queues/no/a", "PUT queues/no/a", "DELETE queues/no/a", "GET exchanges/no",
		"PUT exchanges/no/a", "GET bindings/no", "POST bindings/no/e/a/q/a"), " ")
	return call{method: method, path: path, body: "{}"}
}

func (s sequence) queue() string { return pick(s.Rand, "a", "a/b", "b c", "c+%", "a", "b c") }

func (s sequence) exchange() string {
	if s.seldom() {
		return pick(s.Rand, "amq.default", "amq.direct", "amq.mine")
	}
	return pick(s.Rand, "a.x", "b/x", "events")
}

const escapedKey = "~é/%+"

func (s sequence) key() string { return pick(s.Rand, "", "a", "a", "b c", "a.*", "#", escapedKey) }

func (s sequence) headers() object {
	return pick(s.Rand, object{}, object{}, object{"kind": "a"}, object{"x-match": "any", "kind": "a", "size": 1 << 40},
		object{"size": -7, "ratio": 1.5, "flags": []any{true, "x"}, "nested": object{"z": 1, "a": object{}}})
}

func (s sequence) putQueue() call {
	name, body := s.queue(), object{"durable": true}
	if name == "a" && s.IntN(3) == 0 {
		body = pick(s.Rand, object{}, object{"durable": "true"}, object{"durable": 3}, object{"durable": true, "auto_delete": true},
			object{"arguments": object{"x-max-length": "long"}}, object{"arguments": object{"x-queue-type": "quorum"}},
			object{"durable": true, "arguments": []any{}}, object{"durable": true, "node": "no@where"})
	} else if name == "a/b" {
		body["arguments"] = object{"x-max-length": pick(s.Rand, 2, 2, 5), "x-overflow": "reject-publish", "note": []any{1, "x"}}
	}
	if s.IntN(30) == 0 {
		name = pick(s.Rand, "amq.mine", "a"+strings.Repeat("x", 255))
	}
	return call{method: "PUT", path: s.path("queues", name), body: toJSON(body)}
}

func (s sequence) putExchange() call {
	name := s.exchange()
	body := object{"durable": true, "type": map[string]string{"a.x": "headers", "b/x": "fanout", "events": "topic"}[name]}
	if body["type"] == "" || s.seldom() {
		body = pick(s.Rand, object{}, object{"type": "direct", "durable": true}, object{"type": "topic", "internal": true},
			object{"type": "direct", "auto_delete": "true"}, object{"type": "direct", "arguments": object{"alternate-exchange": "b/x"}})
	}
	if name == "a.x" && s.seldom() { // a name that both users may give, since RabbitMQ checks the type first
		body["type"] = "other"
	}
	return call{method: "PUT", path: s.path("exchanges", name), body: toJSON(body)}
}

func (s sequence) between() string {
	if s.IntN(4) == 0 {
		return s.path("bindings", "e", s.exchange(), "e", s.exchange())
	}
	return s.path("bindings", "e", s.exchange(), "q", s.queue())
}

func (s sequence) bind() call {
	body := object{"routing_key": s.key()}
	if body["routing_key"] != escapedKey { // RabbitMQ answers 500 to a key with a ~ and arguments
		body["arguments"] = s.headers()
	}
	return call{method: "POST", path: s.between(), body: toJSON(body)}
}

// changeBinding reads or deletes one that exists, by the key that the hub gives it.
func (s sequence) changeBinding() call {
	var all []struct {
		Source, Destination string
		Type                string `json:"destination_type"`
		Key                 string `json:"properties_key"`
	}
	hubtest.Must(s.t, json.Unmarshal([]byte(must(s.t, s.hub, call{method: "GET", path: pathOf("bindings", s.vhost)})), &all))
	method := pick(s.Rand, "GET", "DELETE")
	if len(all) == 0 || s.seldom() {
		return call{method: method, path: s.between() + "/nothing"}
	}
	b := pick(s.Rand, all...)
	if b.Source == "" {
		b.Source = "amq.default"
	}
	return call{method: method, path: s.path("bindings", "e", b.Source, b.Type[:1], b.Destination, b.Key)}
}

func (s sequence) publish() call {
	properties := pick(s.Rand, object{}, object{"headers": s.headers()}, object{"headers": s.headers(), "delivery_mode": 2}, object{
		"content_type": "text/plain", "content_encoding": "", "priority": 3, "correlation_id": "c", "reply_to": "r", "expiration": "3600000",
		"message_id": "m", "timestamp": 1700000000, "type": "t", "app_id": "shop", "cluster_id": "x", "headers": object{"CC": []any{"a"}, "BCC": []any{"b c"}},
	})
	body := object{"routing_key": s.key(), "properties": properties, "payload": fmt.Sprint("né ", s.IntN(1000)), "payload_encoding": "string"}
	exchange := s.exchange()
	if s.IntN(2) == 0 {
		exchange, body["routing_key"] = "amq.default", s.queue()
	}
	if exchange == "amq.default" && s.seldom() { // RabbitMQ looks for the exchange before it reads the body
		change := pick(s.Rand, object{"payload": "/wA=", "payload_encoding": "base64"}, object{"payload": "!", "payload_encoding": "base64"},
			object{"payload_encoding": "morse"}, object{"payload": 3}, object{"properties": object{"expiration": "soon"}},
			object{"properties": object{"priority": "high"}}, object{"properties": object{"user_id": "guest"}})
		for name, value := range change {
			body[name] = value
		}
	}
	return call{method: "POST", path: s.path("exchanges", exchange, "publish"), body: toJSON(body)}
}

func (s sequence) get() call {
	body := object{
		"count": pick[any](s.Rand, 1, "2", 10, 0), "encoding": pick(s.Rand, "auto", "auto", "base64"),
		"ackmode": pick(s.Rand, "ack_requeue_true", "ack_requeue_false", "reject_requeue_true", "reject_requeue_false"),
	}
	if s.seldom() {
		body["truncate"] = s.IntN(5)
	}
	return call{method: "POST", path: s.path("queues", s.queue(), "get"), body: toJSON(body)}
}

func (s sequence) remove() call {
	return call{method: "DELETE", path: pick(s.Rand,
		s.path("queues", s.queue())+pick(s.Rand, "", "?if-empty=true", "?if-unused=true"),
		s.path("queues", s.queue(), "contents"),
		s.path("exchanges", s.exchange())+pick(s.Rand, "", "?if-unused=true"),
	)}
}

func (s sequence) listQuery() string {
	return pick(s.Rand, "", "/", "?sort=durable&sort_reverse=true", "?columns=name,arguments,durable", "?page=1&page_size=2", "?page=2&page_size=2",
		"?page=1&name=A", "?page=1&name=%5E%5Bab%5D.&use_regex=true&sort_reverse=true&columns=name")
}

func (s sequence) readQueues() call {
	path := pick(s.Rand, s.path("queues", s.queue()), s.path("queues")+s.listQuery())
	return call{method: "GET", path: path, ignored: slices.Concat(unlikeInQueues, collected)}
}

func (s sequence) readExchanges() call {
	// RabbitMQ has amq.rabbitmq.trace besides.
	list := s.path("exchanges") + "?page=1&use_regex=true&name=%5E(%7C.%7B1,11%7D)$" + pick(s.Rand, "", "&sort=type", "&page_size=3&sort_reverse=true")
	return call{method: "GET", path: pick(s.Rand, s.path("exchanges", s.exchange()), list), ignored: append(slices.Clone(unlikeInExchanges), "total_count")}
}

func (s sequence) readBindings() call {
	queue := s.queue()
	path := pick(s.Rand, s.path("bindings"), s.between(), s.path("exchanges", s.exchange(), "bindings", pick(s.Rand, "source", "destination")))
	// RabbitMQ makes up the default exchange's binding to a queue that is missing.
	exists := ask(s.t, s.hub, call{method: "GET", path: pathOf("queues", s.vhost, queue)}).status == http.StatusOK
	if exists && s.IntN(3) == 0 {
		path = s.path("queues", queue, "bindings")
	}
	return call{method: "GET", path: path, unordered: true}
}
