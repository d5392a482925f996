package rabbitmq

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

const operatorPolicy = "operator_policy"

// A placedPolicy is one that can be applied, with what notes need to speak of it.
type placedPolicy struct {
	policy.Policy
	at            draft.Place
	name, subject string
	operator      bool
}

func (c *converter) policies() {
	for _, entry := range c.latest("policies", "vhost", "name") {
		name := c.text(entry, "name")
		if h, subject := c.locate(entry, "policy", name); h != nil {
			c.addPolicy(h, entry, placedPolicy{name: name, subject: subject})
		}
	}
	for _, entry := range c.latest("parameters", "vhost", "component", "name") {
		if c.text(entry, "component") != operatorPolicy {
			continue
		}
		name := c.text(entry, "name")
		h, subject := c.locate(entry, "operator policy", name)
		if body := c.typed(entry, "value", object); h != nil && body != nil {
			c.addPolicy(h, body, placedPolicy{name: name, subject: subject, operator: true})
		}
		c.unread(entry, subject)
	}
	for _, h := range c.order {
		ordinary, operator := map[string]policy.Policy{}, map[string]policy.Policy{}
		for _, p := range h.placed {
			if p.operator {
				operator[p.name] = p.Policy
			} else {
				ordinary[p.name] = p.Policy
			}
		}
		h.policies = policy.NewSet(ordinary, operator)
	}
}

func (c *converter) addPolicy(h *host, entry *value, p placedPolicy) {
	p.at, p.Pattern, p.ApplyTo = entry.at, c.text(entry, "pattern"), cmp.Or(c.text(entry, "apply-to"), "all")
	if v := c.typed(entry, "priority", number); v != nil {
		p.Priority, _ = strconv.Atoi(v.text)
	}
	definition := c.typed(entry, "definition", object)
	c.unread(entry, p.subject)
	if !slices.Contains([]string{"all", "exchanges", "queues", "classic_queues", "quorum_queues"}, p.ApplyTo) {
		c.Notef(p.at, "%s: left out, because it applies to %q", p.subject, p.ApplyTo)
		return
	}
	if err := p.Validate(); err != nil {
		c.Notef(p.at, "%s: left out, so what it matched gets the next policy, if any; its %v", p.subject, err)
		return
	}
	p.Definition = c.definition(definition, p.subject)
	h.placed = append(h.placed, p)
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

// policyPatterns carries policies over for queues that are made later. Patterns add
// up where policies shut each other out, so only a policy that nothing can outrank
// becomes one.
func (c *converter) policyPatterns(h *host) {
	for _, p := range h.placed {
		if _, found := p.Definition.Get(policy.AlternateExchange); found {
			c.Notef(p.at, "%s: its alternate-exchange is set only on exchanges in these definitions", p.subject)
		}
		var arguments message.Properties
		for _, each := range p.Definition {
			if slices.Contains(policy.QueueKeys, each.Name) {
				arguments.Set("x-"+each.Name, each.Value)
			}
		}
		if len(arguments) == 0 || p.ApplyTo == "exchanges" {
			continue
		}
		pattern := compile(p.Pattern)
		outranks := func(other placedPolicy) bool {
			return other.name != p.name && !other.operator && other.ApplyTo != "exchanges" && other.Priority >= p.Priority && compile(other.Pattern).mayOverlap(pattern)
		}
		var reason string
		switch {
		case p.operator:
			reason = "no pattern can overrule a client's arguments"
		case !pattern.exact:
			reason = "its expression has no exact pattern"
		case !p.AppliesToEveryQueue():
			reason = "no pattern can tell the types of queue apart"
		case slices.ContainsFunc(h.placed, outranks):
			reason = "as a pattern it could add to a policy that outranks it"
		case checkArguments(arguments) != nil:
			reason = "it has a dead-letter-routing-key and no exchange"
		}
		if reason != "" {
			c.Notef(p.at, "%s: is set only on queues in these definitions, because %s", p.subject, reason)
			continue
		}
		for _, glob := range pattern.globs {
			switch {
			case strings.Contains(glob, "*") && draft.CheckName(glob) == nil:
				c.In(h.name).At("queues", glob).Set("arguments", table(arguments))
			case c.In(h.name).Get("queues").Get(glob) == nil:
				c.Notef(p.at, "%s: is not set on %q, which is not among the queues", p.subject, glob)
			}
		}
	}
}
