//go:build interop

package migrate

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A probe uses a queue whose dead letters reach the queue grave, and says what it saw.
type probe func(t *testing.T, c *amqp.Channel, queue string) string

// overfill says whether the sender is refused, or else how many messages are kept.
func overfill(_ *testing.T, c *amqp.Channel, queue string) string {
	for range 8 {
		if publish(c, "", queue, amqp.Publishing{}) != nil {
			return "refuses"
		}
	}
	return fmt.Sprint("keeps ", must(c.QueuePurge(queue, false)))
}

// requeue says how often a message that keeps coming back is delivered, up to 25 times.
func requeue(_ *testing.T, c *amqp.Channel, queue string) string {
	must(0, publish(c, "", queue, amqp.Publishing{}))
	deliveries, dead := must(c.Consume(queue, "", false, false, false, false, nil)), must(c.Consume("grave", "", true, false, false, false, nil))
	for n := range 25 {
		select {
		case m := <-deliveries:
			must(0, m.Nack(false, true))
		case m := <-dead:
			return fmt.Sprint(n, " deliveries, then ", m.Headers["x-first-death-reason"])
		}
	}
	return "no limit"
}

// reject says how a rejected message arrives.
func reject(t *testing.T, c *amqp.Channel, queue string) string {
	must(0, publish(c, "", queue, amqp.Publishing{}))
	must(0, await(t, c, queue).Reject(false))
	m := await(t, c, "grave")
	must(0, m.Ack(false))
	return fmt.Sprintf("%v through %q with %q", m.Headers["x-first-death-reason"], m.Exchange, strings.Replace(m.RoutingKey, queue, "q", 1))
}

func await(t *testing.T, c *amqp.Channel, queue string) (m amqp.Delivery) {
	hubtest.Eventually(t, "a message in "+queue, func() (found bool) {
		var err error
		m, found, err = c.Get(queue, false)
		hubtest.Must(t, err)
		return found
	})
	return m
}

func with(base entry, key string, value any) entry {
	base = maps.Clone(base)
	base[key] = value
	return base
}

var (
	quorum       = entry{"x-queue-type": "quorum"}
	quorumToDead = with(quorum, "x-dead-letter-exchange", "dead")
)

// queueCases each have a virtual host. high and low are policies, in order of priority.
var queueCases = map[string]struct {
	arguments, high, low, operator entry
	defaultType                    string
	probe                          probe
	want                           string
}{
	"lowest-limit":      {arguments: entry{"x-max-length": 5}, high: entry{"max-length": 4}, operator: entry{"max-length": 3}, probe: overfill, want: "keeps 3"},
	"own-limit":         {arguments: entry{"x-max-length": 2}, high: entry{"max-length": 4}, probe: overfill, want: "keeps 2"},
	"zero-limit":        {high: entry{"max-length": 0}, probe: overfill, want: "keeps 0"},
	"one-policy":        {high: entry{"max-length": 4}, low: entry{"overflow": "reject-publish"}, probe: overfill, want: "keeps 4"},
	"classic-overflow":  {arguments: entry{"x-overflow": "drop-head"}, high: entry{"max-length": 2, "overflow": "reject-publish"}, probe: overfill, want: "keeps 2"},
	"quorum-overflow":   {arguments: with(quorum, "x-overflow", "drop-head"), high: entry{"max-length": 2, "overflow": "reject-publish"}, probe: overfill, want: "refuses"},
	"quorum-drops":      {arguments: with(quorum, "x-overflow", "reject-publish"), high: entry{"max-length": 2, "overflow": "drop-head"}, probe: overfill, want: "keeps 2"},
	"quorum-no-dlx":     {arguments: quorum, high: entry{"max-length": 2, "overflow": "reject-publish-dlx"}, probe: overfill, want: "keeps 2"},
	"operator-overflow": {high: entry{"max-length": 2, "overflow": "drop-head"}, operator: entry{"overflow": "reject-publish"}, probe: overfill, want: "refuses"},
	"not-for-classic":   {high: entry{"max-length": 2, "delivery-limit": 1}, low: entry{"max-length": 5}, probe: overfill, want: "keeps 5"},
	"not-for-quorum":    {arguments: quorum, high: entry{"max-length": 2, "queue-mode": "lazy"}, low: entry{"max-length": 5}, probe: overfill, want: "keeps 5"},
	"default-limit":     {arguments: quorumToDead, probe: requeue, want: "21 deliveries, then delivery_limit"},
	"default-type":      {arguments: entry{"x-dead-letter-exchange": "dead"}, defaultType: "quorum", probe: requeue, want: "21 deliveries, then delivery_limit"},
	"classic-no-limit":  {arguments: entry{"x-dead-letter-exchange": "dead"}, probe: requeue, want: "no limit"},
	"lifted-limit":      {arguments: quorumToDead, high: entry{"delivery-limit": -1}, probe: requeue, want: "no limit"},
	"policys-limit":     {arguments: with(quorumToDead, "x-delivery-limit", -1), high: entry{"delivery-limit": 2}, probe: requeue, want: "3 deliveries, then delivery_limit"},
	"policys-exchange":  {high: entry{"dead-letter-exchange": "dead"}, probe: reject, want: `rejected through "dead" with "q"`},
	"policys-key": {
		arguments: entry{"x-dead-letter-exchange": "dead"}, high: entry{"dead-letter-exchange": "none", "dead-letter-routing-key": "7"},
		probe: reject, want: `rejected through "dead" with "7"`,
	},
	"empty-key": {arguments: entry{"x-dead-letter-exchange": "dead", "x-dead-letter-routing-key": ""}, probe: reject, want: `rejected through "dead" with ""`},
	"by-name":   {high: entry{"dead-letter-exchange": "", "dead-letter-routing-key": "grave"}, probe: reject, want: `rejected through "" with "grave"`},
}

func TestMigratedQueuesOverflowAndDeadLetterAsTheyDid(t *testing.T) {
	all := map[string][]entry{"users": {{"name": "app", "password": password, "tags": ""}}}
	for vhost, c := range queueCases {
		add := func(section string, e entry) { all[section] = append(all[section], with(e, "vhost", vhost)) }
		host := entry{"name": vhost}
		if c.defaultType != "" {
			host["metadata"] = entry{"default_queue_type": c.defaultType}
		}
		all["vhosts"] = append(all["vhosts"], host)
		add("permissions", entry{"user": "app", "configure": ".*", "write": ".*", "read": ".*"})
		add("exchanges", entry{"name": "dead", "type": "fanout", "durable": true, "auto_delete": false, "arguments": entry{}})
		add("queues", entry{"name": "grave", "durable": true, "auto_delete": false, "arguments": entry{}})
		add("bindings", entry{"source": "dead", "destination": "grave", "destination_type": "queue", "routing_key": "", "arguments": entry{}})
		arguments := entry{}
		maps.Copy(arguments, c.arguments)
		add("queues", entry{"name": "q", "durable": true, "auto_delete": false, "arguments": arguments})
		add("policies", entry{"name": "spill", "pattern": "^later$", "apply-to": "exchanges", "priority": 0, "definition": entry{"alternate-exchange": "dead"}})
		for priority, definition := range []entry{c.low, c.high} {
			if definition != nil {
				add("policies", entry{"name": fmt.Sprint(priority), "pattern": "^(?!grave)", "apply-to": "queues", "priority": priority, "definition": definition})
			}
		}
		if c.operator != nil {
			add("parameters", entry{"component": "operator_policy", "name": "cap", "value": entry{"pattern": "^q", "apply-to": "queues", "priority": 0, "definition": c.operator}})
		}
	}
	old, hub := migrated(t, hubtest.RabbitMQ(t), all)
	// All at once, since the hub slows a message that keeps coming back.
	var probes sync.WaitGroup
	for vhost, c := range queueCases {
		for name, b := range map[string]broker{"RabbitMQ": old, "hub": hub} {
			probeBoth := func(t *testing.T) {
				for _, queue := range []string{"q", "q.later"} {
					hubtest.Must(t, login{b, "app", vhost}.inChannel(func(channel *amqp.Channel) error {
						if queue != "q" {
							must(channel.QueueDeclare(queue, true, false, false, false, c.arguments))
						}
						if got := c.probe(t, channel, queue); got != c.want {
							t.Errorf("%s: %s, want %s", queue, got, c.want)
						}
						return nil
					}))
				}
			}
			probes.Go(func() { t.Run(vhost+"/"+name, probeBoth) })
		}
	}
	probes.Wait()
	for _, b := range []broker{old, hub} {
		hubtest.Must(t, login{b, "app", "own-limit"}.inChannel(func(c *amqp.Channel) error {
			must(0, c.ExchangeDeclare("later", "direct", false, false, false, false, nil))
			must(0, publish(c, "later", "unbound", amqp.Publishing{}))
			return await(t, c, "grave").Ack(false)
		}))
	}
}
