package rabbitmq

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

func (c *converter) queues() {
	replicated := map[string][]draft.Place{}
	for _, entry := range c.latest("queues", "vhost", "name") {
		name := c.text(entry, "name")
		h, subject := c.locate(entry, "queue", name)
		if h == nil {
			continue
		}
		err := draft.CheckName(name)
		if c.flag(entry, "auto_delete", false) || c.flag(entry, "exclusive", false) || strings.HasPrefix(name, "amq.") {
			err = errors.New("it is temporary, and a queue in the file is for good; its client will declare it")
		}
		if h.queues[name] = err == nil; err != nil {
			c.Notef(entry.at, "%s: left out, because %v", subject, err)
			continue
		}
		if err := draft.CheckExact(name); err != nil {
			c.Notef(entry.at, "%s: only its bindings are kept, because %v", subject, err)
			continue
		}
		own := c.typed(entry, "arguments", object)
		kind := cmp.Or(c.text(own, "x-queue-type"), c.text(entry, "type"), h.queueType)
		entry.get("type")
		switch kind {
		case "classic", "undefined", "":
			kind = "classic_queues"
		case "quorum":
			kind = "quorum_queues"
			replicated[entry.at.File] = append(replicated[entry.at.File], entry.at)
		default:
			c.Notef(entry.at, "%s: the type %q has no counterpart, so it becomes a queue that gives each message to one consumer, once", subject, kind)
			kind += "s"
		}
		if !c.flag(entry, "durable", true) {
			c.Notef(entry.at, "%s: becomes durable, like every queue in the file", subject)
		}
		for _, key := range []string{"x-max-priority", "x-expires"} {
			if v := own.get(key); v != nil {
				c.Notef(v.at, "%s: %s", subject, withoutKey[key])
			}
		}
		given := arguments{own: own, policy: policyFor(h.policies, kind, name), operator: policyFor(h.operatorPolicies, kind, name).definition}
		c.In(h.name).At("queues").Set(name, c.settings(given, subject))
		c.unread(own, subject)
		c.unread(entry, subject)
	}
	for _, places := range replicated {
		c.Notef(places[0], "quorum queues (%d, from here on) are stored like all others: one hub does not replicate them, and sets no delivery limit of its own", len(places))
	}
}

var withoutKey = map[string]string{
	"x-max-priority": "x-max-priority has no setting; priorities run from 0 to 9 until a client declares the queue with it",
	"x-expires":      "x-expires is left out, because a queue in the file is never deleted; remove the queue from the file if its client declares it",
}

// arguments are all that RabbitMQ consults for a queue.
type arguments struct {
	own, operator *value
	policy        *policy
}

// all returns the values of a key, the queue's own first.
func (a arguments) all(key string) []*value {
	var found []*value
	for _, v := range []*value{a.own.get("x-" + key), a.operator.get(key), a.policy.definition.get(key)} {
		if v != nil {
			found = append(found, v)
		}
	}
	return found
}

// least returns the lowest of a key's values, which is the one that RabbitMQ applies.
// A negative delivery-limit is no limit, and comes back as -1 if it stands alone.
func (c *converter) least(a arguments, key string, most int64, subject string) (least int64, at *value) {
	for _, v := range a.all(key) {
		n, err := strconv.ParseInt(v.text, 10, 64)
		switch {
		case err != nil || n > most || n < 0 && key != "delivery-limit":
			c.Notef(v.at, "%s: %s is left out, because it is not a whole number from 0 to %d", subject, v.key, most)
		case at == nil || n >= 0 && (n < least || least < 0):
			least, at = max(n, -1), v
		}
	}
	return least, at
}

func (c *converter) first(a arguments, key, subject string) *value {
	for _, v := range a.all(key) {
		if v.kind == text {
			return v
		}
		c.Notef(v.at, "%s: %s is left out, because it is not text", subject, v.key)
	}
	return nil
}

func (c *converter) settings(a arguments, subject string) *draft.Node {
	settings := &draft.Node{}
	for _, pair := range [][2]string{{"message-ttl", "ttl"}, {"consumer-timeout", "ack_timeout"}} {
		if ms, v := c.least(a, pair[0], draft.MaxSpan.Milliseconds(), subject); v != nil {
			if ms == 0 {
				c.Notef(v.at, "%s: %s 0 becomes 1ms, because 0 means for ever here", subject, v.key)
			}
			settings.Set(pair[1], draft.Duration(time.Duration(max(ms, 1))*time.Millisecond))
		}
	}
	limited := false
	for _, pair := range [][2]string{{"max-length", "max_messages"}, {"max-length-bytes", "max_bytes"}} {
		if n, v := c.least(a, pair[0], 1<<53, subject); v != nil {
			if n == 0 {
				c.Notef(v.at, "%s: %s 0 becomes 1, because 0 means no limit here", subject, v.key)
			}
			settings.Set(pair[1], draft.Int(max(n, 1)))
			limited = true
		}
	}
	switch v := c.first(a, "overflow", subject); {
	case v != nil && v.text != "drop-head":
		settings.Set("when_full", draft.Literal("refuse"))
		if v.text != "reject-publish" {
			c.Notef(v.at, "%s: %s %q becomes refuse, which tells the sender and leaves no dead letter", subject, v.key, v.text)
		}
	case v != nil || limited:
		settings.Set("when_full", draft.Literal("drop-oldest"))
	}
	if n, v := c.least(a, "delivery-limit", math.MaxUint16-1, subject); v != nil {
		// RabbitMQ counts redeliveries.
		settings.Set("max_deliveries", draft.Int(n+1))
	}
	if to := c.deadLetter(a, subject); to != "" {
		settings.Set("dead_letter", draft.Text(to))
	}
	if c.flag(a.own, "x-single-active-consumer", false) {
		settings.Set("single_active_consumer", draft.Bool(true))
	}
	return settings
}

func (c *converter) deadLetter(a arguments, subject string) string {
	exchange, key := c.first(a, "dead-letter-exchange", subject), c.first(a, "dead-letter-routing-key", subject)
	if exchange == nil {
		if key != nil {
			c.Notef(key.at, "%s: %s is left out, because there is no dead-letter exchange", subject, key.key)
		}
		return ""
	}
	to := message.Destination{Exchange: exchange.text}
	if key != nil {
		if to.Key = key.text; key.text == "" && !to.IsQueue() {
			c.Notef(key.at, "%s: an empty %s is left out, so dead letters keep their own routing keys", subject, key.key)
		}
	}
	written := spell(to)
	if back, err := message.ParseDestination(written); err != nil || back != to || strings.HasPrefix(to.Key, message.ReservedPrefix) {
		c.Notef(exchange.at, "%s: no destination stands for the exchange %q with the key %q, so dead letters go to /queue/dead", subject, to.Exchange, to.Key)
		return "/queue/dead"
	}
	return written
}

// spell is String, but can also write the topic exchange as a whole.
func spell(d message.Destination) string {
	if d.IsTopic() && d.Key == "" {
		return "/exchange/" + d.Exchange
	}
	return d.String()
}
