package rabbitmq

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

const operatorPolicy = "operator_policy"

// A policy gives arguments to what it matches. Of those that match, only the one
// with the highest priority applies.
type policy struct {
	at         draft.Place
	subject    string
	pattern    expression
	priority   int64
	applyTo    string
	definition *value
	operator   bool
}

func (p *policy) forQueues() bool { return p.applyTo != "exchanges" }

// policyFor takes policies in order of priority, and "exchanges" or a queue type with "_queues".
func policyFor(policies []*policy, kind, name string) *policy {
	for _, p := range policies {
		if (p.applyTo == "all" || p.applyTo == kind || p.applyTo == "queues" && kind != "exchanges") && p.pattern.matches(name) {
			return p
		}
	}
	return &policy{}
}

func (c *converter) policies() {
	for _, entry := range c.latest("policies", "vhost", "name") {
		if h, subject := c.locate(entry, "policy", c.text(entry, "name")); h != nil {
			h.policies = append(h.policies, c.policy(entry, subject))
		}
	}
	for _, entry := range c.latest("parameters", "vhost", "component", "name") {
		if c.text(entry, "component") != operatorPolicy {
			continue
		}
		h, subject := c.locate(entry, "operator policy", c.text(entry, "name"))
		if body := c.typed(entry, "value", object); h != nil && body != nil {
			p := c.policy(body, subject)
			p.operator = true
			h.operatorPolicies = append(h.operatorPolicies, p)
		}
		c.unread(entry, subject)
	}
	byPriority := func(a, b *policy) int { return cmp.Compare(b.priority, a.priority) }
	for _, h := range c.order {
		slices.SortStableFunc(h.policies, byPriority)
		slices.SortStableFunc(h.operatorPolicies, byPriority)
	}
}

func (c *converter) policy(entry *value, subject string) *policy {
	source := c.text(entry, "pattern")
	p := &policy{
		at: entry.at, subject: subject, pattern: compile(source),
		applyTo: cmp.Or(c.text(entry, "apply-to"), "all"), definition: c.typed(entry, "definition", object),
	}
	if v := c.typed(entry, "priority", number); v != nil {
		p.priority, _ = strconv.ParseInt(v.text, 10, 64)
	}
	if p.pattern.match == nil {
		c.Notef(entry.at, "%s: left out, because the pattern %q cannot be read; what it matched gets the next policy, if any", subject, source)
	}
	if !slices.Contains([]string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}, p.applyTo) {
		c.Notef(entry.at, "%s: left out, because it applies to %q", subject, p.applyTo)
	}
	c.unread(entry, subject)
	return p
}

// policyPatterns carries policies over for queues that are made later. Patterns add
// up where policies shut each other out, so only a policy that nothing can outrank
// becomes one.
func (c *converter) policyPatterns(h *host) {
	for i, p := range slices.Concat(h.policies, h.operatorPolicies) {
		settings := &draft.Node{}
		if p.forQueues() {
			settings = c.settings(arguments{policy: p}, p.subject)
		}
		if p.definition.get("alternate-exchange") != nil {
			c.Notef(p.at, "%s: its alternate-exchange is set only on exchanges in these definitions", p.subject)
		}
		c.unread(p.definition, p.subject)
		if len(settings.Keys()) == 0 || p.pattern.match == nil {
			continue
		}
		outranks := func(other *policy) bool { return other.forQueues() && other.pattern.mayOverlap(p.pattern) }
		var reason string
		switch {
		case p.operator:
			reason = "no pattern can overrule a client's arguments"
		case !p.pattern.exact:
			reason = "its expression has no exact pattern"
		case p.applyTo != "all" && p.applyTo != "queues":
			reason = "no pattern can tell the types of queue apart"
		case slices.ContainsFunc(h.policies[:i], outranks):
			reason = "as a pattern it could add to a policy that outranks it"
		}
		if reason != "" {
			c.Notef(p.at, "%s: is set only on queues in these definitions, because %s", p.subject, reason)
			continue
		}
		for _, glob := range p.pattern.globs {
			switch {
			case strings.Contains(glob, "*") && draft.CheckName(glob) == nil:
				c.In(h.name).At("queues").Set(glob, settings)
			case c.In(h.name).Get("queues").Get(glob) == nil:
				c.Notef(p.at, "%s: is not set on %q, which is not among the queues", p.subject, glob)
			}
		}
	}
}
