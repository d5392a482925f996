package rabbitmq

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

const operatorPolicy = rabbitdef.OperatorPolicyComponent

func (c *converter) policies() {
	for _, entry := range c.latest("policies", "vhost", "name") {
		name := c.text(entry, "name")
		if h, subject := c.locate(entry, "policy", name); h != nil {
			c.addPolicy(h, "policies", name, entry, subject)
		}
	}
	for _, entry := range c.latest("parameters", "vhost", "component", "name") {
		if component := c.text(entry, "component"); component != operatorPolicy {
			continue
		}
		name := c.text(entry, "name")
		h, subject := c.locate(entry, "operator policy", name)
		if body := c.typed(entry, "value", object); h != nil && body != nil {
			c.addPolicy(h, "operator_policies", name, body, subject)
		}
		c.unread(entry, subject)
	}
	for _, h := range c.order {
		h.policies = policy.NewSet(h.sections["policies"], h.sections["operator_policies"])
	}
}

func (c *converter) addPolicy(h *host, section, name string, entry *value, subject string) {
	p := policy.Policy{Pattern: c.text(entry, "pattern"), ApplyTo: cmp.Or(c.text(entry, "apply-to"), "all")}
	if v := c.typed(entry, "priority", number); v != nil {
		p.Priority, _ = strconv.Atoi(v.text)
	}
	definition := c.typed(entry, "definition", object)
	c.unread(entry, subject)
	if !slices.Contains([]string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}, p.ApplyTo) {
		c.Notef(entry.at, "%s: left out, because it applies to %q", subject, p.ApplyTo)
		return
	}
	if err := cmp.Or(draft.CheckLogin(name), p.Validate()); err != nil {
		c.Notef(entry.at, "%s: left out, so what it matched gets the next policy, if any: %v", subject, err)
		return
	}
	p.Definition = c.definition(definition, subject)
	h.sections[section][name] = p
	c.In(h.name).At(section, name).Set("pattern", draft.Text(p.Pattern)).Set("apply_to", draft.Text(p.ApplyTo)).
		Set("priority", draft.Int(int64(p.Priority))).Set("definition", table(p.Definition))
}

// definition keeps the keys that have an effect.
func (c *converter) definition(given *value, subject string) (kept message.Properties) {
	for _, v := range given.all() {
		switch {
		case v.key == policy.AlternateExchange:
			kept.Set(v.key, message.String(c.text(given, v.key)))
		case slices.Contains(policy.QueueKeys, v.key):
			if argument, ok := c.argument("x-"+v.key, v, subject); ok {
				kept.Set(v.key, argument)
			}
		case policy.Known(v.key):
			kept.Set(v.key, message.String(v.text))
			c.Notef(v.at, "%s: %q now only decides to which types of queue it applies", subject, v.key)
		default:
			c.Notef(v.at, "%s: %q has no counterpart, and is left out", subject, v.key)
		}
	}
	return kept
}
