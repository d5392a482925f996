package broker

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

// applyPolicies comes before the queues' rules are worked out.
func (h *host) applyPolicies() {
	h.policies = policy.NewSet(h.own.Policies, h.own.OperatorPolicies)
	for _, x := range h.exchanges {
		h.chooseAlternate(x)
	}
}

func (h *host) chooseAlternate(x *exchange) {
	own, found := x.arguments.Get(alternateArgument)
	x.alternate, _ = own.Text()
	if !found {
		x.alternate, _ = h.policies.Alternate(x.name)
	}
}

// withPolicies returns the arguments by which a queue behaves. Policies know subscriptions and
// temporary queues by RabbitMQ's names for them, and leave alone the queues that the hub depends on.
func (h *host) withPolicies(q *line, given message.Properties) message.Properties {
	name := access.ResourceName(q.destination())
	switch {
	case reserved(name), strings.HasPrefix(name, directReplyPrefix), community.Governs(q.source):
	case h.fileSubscribes(q), q.isFlowsSubscription():
	case q.destination() == h.defaultGrave() && !q.declared && len(given) == 0:
	default:
		return h.policies.QueueArguments(name, given)
	}
	return given
}

// checkPolicies checks each value as the argument that it becomes.
func checkPolicies(key string, policies map[string]policy.Policy, operator bool) error {
	for name, p := range policies {
		if err := p.Validate(); err != nil {
			return fmt.Errorf("%s: %q: %w", key, name, err)
		}
		arguments := message.Properties{{Name: "x-dead-letter-exchange", Value: message.String("")}}
		for _, each := range p.Definition {
			if operator && each.Name == policy.AlternateExchange {
				return fmt.Errorf("%s: %q: only an ordinary policy can have %s", key, name, each.Name)
			}
			arguments.Set("x-"+each.Name, each.Value)
		}
		if _, fault := parseArguments(arguments); fault != nil {
			return fmt.Errorf("%s: %q: %w", key, name, fault)
		}
	}
	return nil
}
