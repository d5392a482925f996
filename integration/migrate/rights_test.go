//go:build interop

package migrate

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

var (
	seed        = flag.Uint64("seed", 1, "chooses the random users")
	randomUsers = flag.Int("users", 12, "how many users get random permissions")
)

// A grant is one user of the matrix. Each has a virtual host of its own name, and they all hold the same things.
type grant struct {
	name, tags string
	// permissions are configure, write and read, and keys are write and read on each exchange that has topic permissions.
	permissions, keys []string
}

func grants() []grant {
	all := []grant{
		{name: "everything", permissions: []string{".*", ".*", ".*"}},
		{name: "nothing", permissions: []string{"", "", ""}},
		{name: "stranger"},
		{name: "reader", permissions: []string{"", "", ".*"}},
		{name: "writer", permissions: []string{"", ".*", ""}},
		{name: "configurer", permissions: []string{".*", "", ""}},
		{name: "by-name", permissions: []string{"", `^amq\.default$`, ".*"}},
		{name: "no-write", permissions: []string{".*", "^$", ".*"}},
		{name: "no-read", permissions: []string{".*", ".*", "^$"}},
		{name: "no-configure", permissions: []string{"^$", ".*", ".*"}},
		{name: "binder", permissions: []string{"", "^(orders|sink)$", "^(work|events)$"}},
		{name: "subscriber", permissions: []string{`^(amq\.gen|stomp-sub)`, `^(amq\.gen|stomp-sub)`, `^(amq\.(gen|topic)|stomp-sub|events)`}},
		{name: "not-amq", permissions: []string{`^(?!amq\.)`, `^(?!amq\.)`, `^(?!amq\.)`}},
		{name: "own-keys", permissions: []string{".*", ".*", ".*"}, keys: []string{`^{username}\.`, `^{username}\.`}},
		{name: "one-binding", permissions: []string{".*", ".*", ".*"}, keys: []string{"", `^logs\.#$`}},
		{name: "no-keys", permissions: []string{".*", ".*", ".*"}, keys: []string{"", ""}},
		{name: "bare-admin", tags: "administrator"},
		{name: "empty-admin", tags: "administrator", permissions: []string{"", "", ""}},
		{name: "reading-admin", tags: "administrator", permissions: []string{"", "", "^orders$"}},
		{name: "full-admin", tags: "administrator", permissions: []string{".*", ".*", ".*"}},
		{name: "monitor", tags: "monitoring", permissions: []string{"", "", ""}},
		{name: "manager", tags: "management", permissions: []string{"", ".*", "^orders$"}},
	}
	names := []string{"", ".*", ".*", "^orders", "^(?!orders$)", `^amq\.`, "^(new|work|sink)", `^[a-z]+$`, `^(stomp-.*|amq\.gen.*|events|amq\.topic)$`, "(?i)ORDERS|DEFAULT"}
	keys := []string{"", ".*", `^logs\.`, `^({username}|logs)\.`, `^(?!logs)`}
	random := rand.New(rand.NewPCG(*seed, 0))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for i := range *randomUsers {
		g := grant{name: fmt.Sprint("random", i), tags: pick([]string{"", "management", "administrator"}), permissions: []string{pick(names), pick(names), pick(names)}}
		if random.IntN(2) == 0 {
			g.keys = []string{pick(keys), pick(keys)}
		}
		all = append(all, g)
	}
	return all
}

func definitionsOf(grants []grant) map[string][]entry {
	all := map[string][]entry{}
	add := func(section string, e entry) { all[section] = append(all[section], e) }
	add("users", entry{"name": "root", "password": password, "tags": ""})
	for _, g := range grants {
		add("vhosts", entry{"name": g.name})
		add("users", entry{"name": g.name, "password": password, "tags": g.tags})
		add("permissions", entry{"user": "root", "vhost": g.name, "configure": ".*", "write": ".*", "read": ".*"})
		if p := g.permissions; p != nil {
			add("permissions", entry{"user": g.name, "vhost": g.name, "configure": p[0], "write": p[1], "read": p[2]})
		}
		for _, exchange := range []string{"amq.topic", "events", "work"} {
			if g.keys != nil {
				add("topic_permissions", entry{"user": g.name, "vhost": g.name, "exchange": exchange, "write": g.keys[0], "read": g.keys[1]})
			}
		}
		for name, arguments := range map[string]entry{"orders": {}, "other": {}, "guarded": {"x-dead-letter-exchange": "sink"}} {
			add("queues", entry{"vhost": g.name, "name": name, "durable": true, "auto_delete": false, "arguments": arguments})
		}
		for name, kind := range map[string]string{"work": "direct", "events": "topic", "sink": "fanout", "inner": "fanout"} {
			add("exchanges", entry{"vhost": g.name, "name": name, "type": kind, "durable": true, "auto_delete": false, "internal": name == "inner", "arguments": entry{}})
		}
	}
	return all
}

type operation struct {
	name string
	do   func(login) error
}

func overAMQP(name string, do func(*amqp.Channel) error) operation {
	return operation{name, func(l login) error { return l.inChannel(do) }}
}

func failure[T any](_ T, err error) error { return err }

func declare(name string, arguments amqp.Table) operation {
	return overAMQP(fmt.Sprint("declare ", name, arguments), func(c *amqp.Channel) error {
		return failure(c.QueueDeclare(name, true, false, false, false, arguments))
	})
}

func declareExchange(name, kind string, arguments amqp.Table) operation {
	return overAMQP(fmt.Sprint("declare the exchange ", name, arguments), func(c *amqp.Channel) error {
		return c.ExchangeDeclare(name, kind, true, false, false, false, arguments)
	})
}

func send(exchange, key string, headers amqp.Table) operation {
	return operation{fmt.Sprintf("publish to %q with %q %v", exchange, key, headers), func(l login) error {
		return l.inChannel(func(c *amqp.Channel) error {
			return publish(c, exchange, strings.ReplaceAll(key, "USER", l.user), amqp.Publishing{Headers: headers})
		})
	}}
}

// tap binds a queue that the broker names, and says at which step that ends, or that nothing arrives.
func tap(exchange, pattern, key string) operation {
	return operation{"tap " + exchange + " with " + pattern, func(l login) error {
		return l.inChannel(func(c *amqp.Channel) error {
			q, err := c.QueueDeclare("", false, true, true, false, nil)
			if err != nil {
				return fmt.Errorf("declare: %w", err)
			}
			if err := c.QueueBind(q.Name, strings.ReplaceAll(pattern, "USER", l.user), exchange, false, nil); err != nil {
				return fmt.Errorf("bind: %w", err)
			}
			must(0, send(exchange, strings.ReplaceAll(key, "USER", l.user), nil).do(l.as("root")))
			if _, found, err := c.Get(q.Name, true); err != nil || found {
				return err
			}
			return errors.New("nothing arrives")
		})
	}}
}

func overSTOMP(command string, headers ...string) operation {
	return operation{command + " " + strings.Join(headers, " "), func(l login) error {
		return l.sendFrame(command, strings.ReplaceAll(strings.Join(headers, "\n"), "USER", l.user))
	}}
}

// overHTTP pairs a request to the hub with those that do the same on RabbitMQ.
func overHTTP(method, path, body string, same ...func(login) error) operation {
	return operation{"HTTP " + path, func(l login) error {
		if l.isHub {
			return l.request(method, "/api/v1"+path+"vhost="+l.vhost, body)
		}
		var err error
		for _, each := range same {
			err = cmp.Or(err, each(l))
		}
		return err
	}}
}

func getByAPI(l login) error {
	return l.request("POST", "/api/queues/"+l.vhost+"/orders/get", `{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}`)
}

func publishByAPI(exchange string) func(login) error {
	return func(l login) error {
		return l.request("POST", "/api/exchanges/"+l.vhost+"/"+exchange+"/publish", `{"properties": {}, "routing_key": "other", "payload": "", "payload_encoding": "string"}`)
	}
}

// operations come in an order in which those that remove something are last.
func operations() []operation {
	all := []operation{
		overAMQP("connect", func(*amqp.Channel) error { return nil }),
		declare("new", nil), declare("orders", nil), declare("amq.mine", nil), declare("", nil),
		declare("guarded", amqp.Table{"x-dead-letter-exchange": "sink"}),
		declare("new.a", amqp.Table{"x-dead-letter-exchange": "sink"}),
		declare("new.b", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "other"}),
		declare("new.c", amqp.Table{"x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "secret"}),
		declare("orders.d", amqp.Table{"x-dead-letter-exchange": ""}),
		declare("orders.e", amqp.Table{"x-dead-letter-exchange": "inner"}),
		declareExchange("newx", "direct", nil), declareExchange("work", "direct", nil), declareExchange("amq.direct", "direct", nil),
		declareExchange("newy", "direct", amqp.Table{"alternate-exchange": "sink"}),
		declareExchange("newz", "direct", amqp.Table{"alternate-exchange": "amq.topic"}),
		overAMQP("an exclusive queue", func(c *amqp.Channel) error { return failure(c.QueueDeclare("newmine", false, false, true, false, nil)) }),
		overAMQP("direct reply-to", func(c *amqp.Channel) error {
			return failure(c.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil))
		}),
		overAMQP("consume", func(c *amqp.Channel) error { return failure(c.Consume("orders", "", false, false, false, false, nil)) }),
		overAMQP("get", func(c *amqp.Channel) error { _, _, err := c.Get("orders", false); return err }),
		overAMQP("purge", func(c *amqp.Channel) error { return failure(c.QueuePurge("orders", false)) }),
		send("", "orders", nil), send("", "amq.gen-gone", nil), send("work", "new", nil), send("inner", "", nil), send("absent", "", nil),
		tap("work", "new", "new"),
		overSTOMP("SEND", "destination:/amq/queue/orders"), overSTOMP("SUBSCRIBE", "id:1", "destination:/amq/queue/orders"),
		overSTOMP("SEND", "destination:/queue/orders"), overSTOMP("SUBSCRIBE", "id:1", "destination:/queue/orders"),
		overSTOMP("SEND", "destination:/queue/newly"), overSTOMP("SUBSCRIBE", "id:1", "destination:/queue/newer"),
		overSTOMP("SEND", "destination:/exchange/work/new", "reply-to:/temp-queue/r"), overSTOMP("SEND", "destination:/exchange/inner"),
		overSTOMP("SUBSCRIBE", "id:1", "destination:/topic/logs.#", "durable:true", "auto-delete:false"),
		overHTTP("GET", "/messages?destination=orders&", "", getByAPI),
		overHTTP("GET", "/messages/export?destination=orders&", "", getByAPI),
		overHTTP("POST", "/receivers?destination=orders&", "", getByAPI),
		overHTTP("POST", "/messages?destination=other&", "1", publishByAPI("amq.default")),
		overHTTP("POST", "/messages/move?", `{"destination": "orders", "to": "other"}`, getByAPI, publishByAPI("amq.default")),
		overHTTP("POST", "/messages/copy?", `{"destination": "orders", "to": "/exchange/inner"}`, getByAPI, publishByAPI("inner")),
	}
	for exchange, prefix := range map[string]string{"amq.topic": "/topic/", "events": "/exchange/events/"} {
		all = append(all,
			send(exchange, "logs.a", nil), send(exchange, "USER.a", nil), send(exchange, "USER.a", amqp.Table{"CC": []any{"logs.a"}}),
			tap(exchange, "#", "logs.a"), tap(exchange, "logs.#", "logs.a"), tap(exchange, "USER.*", "USER.a"),
			overSTOMP("SEND", "destination:"+prefix+"USER.a"), overSTOMP("SEND", "destination:"+prefix+"logs.a"),
			overSTOMP("SUBSCRIBE", "id:1", "destination:"+prefix+"USER.*"), overSTOMP("SUBSCRIBE", "id:1", "destination:"+prefix+"#"))
	}
	for _, name := range []string{"orders", "absent"} {
		all = append(all, overAMQP("passively declare "+name, func(c *amqp.Channel) error {
			return failure(c.QueueDeclarePassive(name, true, false, false, false, nil))
		}))
	}
	for _, name := range []string{"work", "events", "amq.topic", "inner", "absent"} {
		all = append(all,
			overAMQP("passively declare the exchange "+name, func(c *amqp.Channel) error {
				return c.ExchangeDeclarePassive(name, "direct", true, false, false, false, nil)
			}),
			overAMQP("bind to "+name, func(c *amqp.Channel) error { return c.QueueBind("orders", "logs.*", name, false, nil) }),
			overAMQP("unbind from "+name, func(c *amqp.Channel) error { return c.QueueUnbind("orders", "logs.*", name, nil) }),
			overAMQP("bind an exchange to "+name, func(c *amqp.Channel) error { return c.ExchangeBind("sink", "logs.*", name, false, nil) }),
			overAMQP("unbind an exchange from "+name, func(c *amqp.Channel) error { return c.ExchangeUnbind("sink", "logs.*", name, false, nil) }),
			overAMQP("bind "+name+" to an exchange", func(c *amqp.Channel) error { return c.ExchangeBind(name, "logs.*", "work", false, nil) }))
	}
	for _, name := range []string{"orders", "work", "absent"} {
		all = append(all,
			overAMQP("delete "+name, func(c *amqp.Channel) error { return failure(c.QueueDelete(name, false, false, false)) }),
			overAMQP("delete the exchange "+name, func(c *amqp.Channel) error { return c.ExchangeDelete(name, false, false) }))
	}
	return all
}

// outcome keeps of an AMQP refusal the code, and not the wording.
func outcome(err error) string {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return strings.Replace(err.Error(), refusal.Error(), fmt.Sprint("refused with ", refusal.Code), 1)
	}
	return cmp.Or(err, errors.New("allowed")).Error()
}

func TestMigratedUsersMayDoWhatTheyDidAndNoMore(t *testing.T) {
	rabbit := hubtest.RabbitMQ(t)
	old, hub := migrated(t, rabbit, definitionsOf(grants()))
	old.http = startManagement(t, rabbit)
	compared, allowed := 0, 0
	for _, op := range operations() {
		for _, g := range grants() {
			// RabbitMQ's API takes a tag, where the hub's is one more protocol.
			if g.tags == "" && strings.HasPrefix(op.name, "HTTP") {
				continue
			}
			was, is := op.do(login{old, g.name, g.name}), op.do(login{hub, g.name, g.name})
			if outcome(was) != outcome(is) {
				t.Errorf("%s, as %v: RabbitMQ gives %v, and the hub %v", op.name, g, was, is)
			}
			compared++
			if was == nil {
				allowed++
			}
		}
	}
	t.Logf("%d operations were compared, of which RabbitMQ allowed %d", compared, allowed)
	if allowed < compared/5 || allowed > compared*4/5 {
		t.Error("the matrix is too one-sided to show anything")
	}
}
