package spec

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/policy"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

// Chains returns the opened steps of an owner. It returns nil for one that has no list of steps.
type Chains func(StepOwner) broker.Chain

func noChains(StepOwner) broker.Chain { return nil }

// BrokerConfig returns the whole set as the broker takes it.
func (s *Set) BrokerConfig(chains Chains) broker.Config {
	c := broker.Config{
		Limits: s.Settings.Limits.Limits, Defaults: s.Settings.Defaults, Keys: maps.Clone(s.Keys),
		Users: map[string]broker.Policy{}, UserSteps: map[string]broker.Chains{}, Hosts: map[string]broker.HostConfig{},
	}
	for _, name := range s.VHosts() {
		c.Hosts[name] = s.Settings.VHosts[name].emptyHost()
	}
	c.Hosts[broker.DefaultHost] = s.Settings.emptyHost()
	for _, d := range s.unsorted() {
		if d.User != nil {
			c.Users[d.Name], c.UserSteps[d.Name] = d.User.Policy, d.userChains(chains)
		} else if host, found := c.Hosts[d.VHost]; found {
			d.addTo(&host, chains)
		}
	}
	c.Hosts[broker.DefaultHost] = s.Settings.Community.addTo(c.Hosts[broker.DefaultHost], chains)
	return c
}

// NeedsWholeConfig reports whether the diff changes what the broker takes only as part of a whole
// configuration: a virtual host, an alias, or a flow that has steps.
func (diff *Diff) NeedsWholeConfig() bool {
	return slices.ContainsFunc(diff.Changes, func(c Change) bool {
		flowSteps := c.Kind == Flows && len(c.Old.StepLists())+len(c.New.StepLists()) > 0
		return c.Kind == VHosts || flowSteps || !slices.Equal(c.Old.clientAliases(), c.New.clientAliases())
	})
}

var brokerKinds = map[string]policy.Kind{
	Users: policy.UserKind, Queues: policy.QueueKind, Topics: policy.TopicKind, Exchanges: policy.ExchangeKind, Subscriptions: policy.SubscriptionKind,
}

// BrokerChanges returns a diff that does not need a whole configuration, as the broker takes it.
func (diff *Diff) BrokerChanges(chains Chains) []policy.Change {
	changes := make([]policy.Change, 0, len(diff.Changes))
	for _, c := range diff.Changes {
		kind, concernsBroker := brokerKinds[c.Kind]
		if !concernsBroker {
			continue
		}
		change := policy.Change{Kind: kind, Host: c.VHost, Name: c.Name}
		switch d := c.New; {
		case d == nil:
			change.Remove = true
		case d.Kind == Users:
			change.User, change.UserSteps = d.User.Policy, d.userChains(chains)
		case d.Kind == Queues:
			change.Queue = d.queueSettings(chains)
		case d.Kind == Topics:
			change.Topic = d.topicSettings(chains)
		case d.Kind == Exchanges:
			change.Exchange = *d.Exchange
		case d.Kind == Subscriptions:
			change.Subscription = *d.Subscription
		}
		changes = append(changes, change)
	}
	return changes
}

// emptyHost returns a virtual host with its policies, and no definition.
func (v vhostSettings) emptyHost() broker.HostConfig {
	return broker.HostConfig{
		DefaultQueueType: cmp.Or(v.DefaultQueueType, "classic"), Policies: v.Policies, OperatorPolicies: v.OperatorPolicies,
		Queues: map[string]broker.Settings{}, Topics: map[string]broker.TopicSettings{},
		Exchanges: map[string]broker.ExchangeSettings{}, Subscriptions: map[string]broker.SubscriptionSettings{},
		Aliases: map[string]message.Destination{}, Flows: map[string]broker.Chains{},
	}
}

// addTo adds d to the maps of its virtual host.
func (d *Definition) addTo(host *broker.HostConfig, chains Chains) {
	switch d.Kind {
	case Queues:
		host.Queues[d.Name] = d.queueSettings(chains)
	case Topics:
		host.Topics[d.Name] = d.topicSettings(chains)
	case Exchanges:
		host.Exchanges[d.Name] = *d.Exchange
	case Subscriptions:
		host.Subscriptions[d.Name] = *d.Subscription
	case Flows:
		host.Flows[d.Name] = d.flowChains(chains)
	}
	to, _, _ := d.destination()
	for _, alias := range d.clientAliases() {
		host.Aliases[alias] = to
	}
}

func (d *Definition) queueSettings(chains Chains) broker.Settings {
	settings := d.Queue.Settings
	settings.Steps = chains(d.stepOwner())
	return settings
}

func (d *Definition) topicSettings(chains Chains) broker.TopicSettings {
	settings := d.Topic.TopicSettings
	settings.Steps = chains(d.stepOwner())
	return settings
}

func (d *Definition) flowChains(chains Chains) broker.Chains {
	if d.Flow.In != nil {
		return broker.Chains{In: chains(d.stepOwner())}
	}
	return broker.Chains{Out: chains(d.stepOwner())}
}

func (d *Definition) userChains(chains Chains) broker.Chains {
	in, out := userStepOwners(d.Name)
	return broker.Chains{In: chains(in), Out: chains(out)}
}
