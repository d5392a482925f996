package spec

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
)

// Chains returns the opened steps of an owner. It returns nil for one that has no list of steps.
type Chains func(StepOwner) pipeline.Chain

func noChains(StepOwner) pipeline.Chain { return nil }

// BrokerConfig returns the whole set as the broker takes it.
func (s *Set) BrokerConfig(chains Chains) policy.Config {
	c := policy.Config{
		Limits: s.Settings.Limits.Limits, Defaults: s.Settings.Defaults, Keys: maps.Clone(s.Keys),
		Users: map[string]policy.FailurePolicy{}, UserSteps: map[string]pipeline.Chains{}, Hosts: map[string]policy.HostConfig{},
	}
	for _, name := range s.VHosts() {
		c.Hosts[name] = s.Settings.VHosts[name].emptyHost()
	}
	c.Hosts[naming.DefaultHost] = s.Settings.emptyHost()
	for _, d := range s.unsorted() {
		if d.User != nil {
			c.Users[d.Name], c.UserSteps[d.Name] = d.User.FailurePolicy, d.userChains(chains)
		} else if host, found := c.Hosts[d.VHost]; found {
			d.addTo(&host, chains)
		}
	}
	c.Hosts[naming.DefaultHost] = s.Settings.Community.addTo(c.Hosts[naming.DefaultHost], chains)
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
			change.User, change.UserSteps = d.User.FailurePolicy, d.userChains(chains)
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
func (v vhostSettings) emptyHost() policy.HostConfig {
	return policy.HostConfig{
		DefaultQueueType: cmp.Or(v.DefaultQueueType, "classic"), Policies: v.Policies, OperatorPolicies: v.OperatorPolicies,
		Queues: map[string]policy.Settings{}, Topics: map[string]policy.TopicSettings{},
		Exchanges: map[string]policy.ExchangeSettings{}, Subscriptions: map[string]policy.SubscriptionSettings{},
		Aliases: map[string]message.Destination{}, Flows: map[string]pipeline.Chains{},
	}
}

// addTo adds d to the maps of its virtual host.
func (d *Definition) addTo(host *policy.HostConfig, chains Chains) {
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

func (d *Definition) queueSettings(chains Chains) policy.Settings {
	settings := d.Queue.Settings
	settings.Steps = chains(d.stepOwner())
	return settings
}

func (d *Definition) topicSettings(chains Chains) policy.TopicSettings {
	settings := d.Topic.TopicSettings
	settings.Steps = chains(d.stepOwner())
	return settings
}

func (d *Definition) flowChains(chains Chains) pipeline.Chains {
	if d.Flow.In != nil {
		return pipeline.Chains{In: chains(d.stepOwner())}
	}
	return pipeline.Chains{Out: chains(d.stepOwner())}
}

func (d *Definition) userChains(chains Chains) pipeline.Chains {
	in, out := userStepOwners(d.Name)
	return pipeline.Chains{In: chains(in), Out: chains(out)}
}
