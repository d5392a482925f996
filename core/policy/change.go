package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
)

// A Kind is a sort of thing that a Change defines.
type Kind uint8

// The kinds, in the order in which a batch of changes takes effect.
const (
	UserKind Kind = iota
	// LimitsKind and QueueTypeKind are settings of the virtual host itself, and have no name.
	LimitsKind
	QueueTypeKind
	PolicyKind
	OperatorPolicyKind
	AliasKind
	QueueKind
	TopicKind
	ExchangeKind
	SubscriptionKind
	FlowKind
)

// A Change sets or removes one definition in a Config.
type Change struct {
	Kind Kind
	// Host is the virtual host, by default the default one. Users belong to all.
	Host, Name string
	// Remove takes the definition away. Otherwise it becomes the fields below that belong to Kind.
	Remove bool

	Alias        message.Destination
	FlowSteps    pipeline.Chains
	Limits       HostLimits
	Policy       Policy
	QueueType    string
	Queue        Settings
	Topic        TopicSettings
	Exchange     ExchangeSettings
	Subscription SubscriptionSettings
	User         FailurePolicy
	UserSteps    pipeline.Chains
}

// Key returns the definition that changes.
func (c *Change) Key() Key { return Key{c.Kind, c.Name} }

// ByHost returns the changes that concern each virtual host. Those to users concern all.
func (c *Config) ByHost(changes []Change) map[string][]Change {
	byHost := map[string][]Change{}
	for _, change := range changes {
		if change.Kind != UserKind {
			byHost[change.host()] = append(byHost[change.host()], change)
			continue
		}
		for name := range c.Hosts {
			byHost[name] = append(byHost[name], change)
		}
	}
	return byHost
}

func (c *Change) host() string { return cmp.Or(c.Host, naming.DefaultHost) }

// Apply makes changes to a Config that Clone has returned, and checks what they touch. After an error
// nothing has changed. The time does not depend on how many other definitions there are.
func (c *Config) Apply(changes []Change) (undo func(), err error) {
	var undos []func()
	undo = func() {
		for _, each := range slices.Backward(undos) {
			each()
		}
	}
	for i := range changes {
		change := &changes[i]
		host, found := c.Hosts[change.host()]
		if !found {
			undo()
			return nil, fmt.Errorf("there is no virtual host %q", change.Host)
		}
		if change.Kind == UserKind {
			undos = append(undos, put(c.Users, change, change.User), put(c.UserSteps, change, change.UserSteps))
			continue
		}
		if change.Kind == LimitsKind || change.Kind == QueueTypeKind {
			undos = append(undos, c.putOwnSetting(change))
			continue
		}
		var putBack func()
		host.reindexing(change.Key(), func() { putBack = host.put(change) })
		undos = append(undos, func() { host.reindexing(change.Key(), putBack) })
	}
	if err := c.checkChanged(changes); err != nil {
		undo()
		return nil, err
	}
	return undo, nil
}

// putOwnSetting changes a setting of the virtual host itself. A removal has the zero value.
func (c *Config) putOwnSetting(change *Change) (undo func()) {
	old := c.Hosts[change.host()]
	host := old
	if change.Kind == LimitsKind {
		host.Limits = change.Limits
	} else {
		host.DefaultQueueType = change.QueueType
	}
	c.Hosts[change.host()] = host
	return func() { c.Hosts[change.host()] = old }
}

func (c *HostConfig) put(change *Change) (undo func()) {
	switch change.Kind {
	case PolicyKind:
		return put(c.Policies, change, change.Policy)
	case OperatorPolicyKind:
		return put(c.OperatorPolicies, change, change.Policy)
	case AliasKind:
		return put(c.Aliases, change, change.Alias)
	case FlowKind:
		return put(c.Flows, change, change.FlowSteps)
	case QueueKind:
		return put(c.Queues, change, change.Queue)
	case TopicKind:
		return put(c.Topics, change, change.Topic)
	case ExchangeKind:
		return put(c.Exchanges, change, change.Exchange)
	default:
		return put(c.Subscriptions, change, change.Subscription)
	}
}

func put[V any](all map[string]V, change *Change, value V) (undo func()) {
	old, had := all[change.Name]
	if change.Remove {
		delete(all, change.Name)
	} else {
		all[change.Name] = value
	}
	return func() {
		if had {
			all[change.Name] = old
		} else {
			delete(all, change.Name)
		}
	}
}

// checkChanged checks the definitions that have changed, and those that refer to a removed one.
func (c *Config) checkChanged(changes []Change) error {
	for i := range changes {
		change := &changes[i]
		host := c.Hosts[change.host()]
		err := c.checkDefinition(&host, change.Key())
		if change.Remove {
			for key := range host.referrers[change.Key()] {
				err = cmp.Or(err, c.checkDefinition(&host, key))
			}
		}
		if err != nil {
			return fmt.Errorf("virtual host %q: %w", change.host(), err)
		}
	}
	return nil
}

func (c *Config) checkDefinition(host *HostConfig, key Key) error {
	switch name := key.Name; {
	case key.Kind == QueueKind && has(host.Queues, name):
		return cmp.Or(host.checkQueue(name), c.checkKey(host.Queues[name]))
	case key.Kind == TopicKind && has(host.Topics, name):
		return cmp.Or(host.checkTopic(name), c.checkKey(host.Topics[name].Settings))
	case key.Kind == ExchangeKind && has(host.Exchanges, name):
		return host.checkExchange(name)
	case key.Kind == SubscriptionKind && has(host.Subscriptions, name):
		return host.checkSubscription(name)
	case key.Kind == PolicyKind && has(host.Policies, name):
		return host.checkPolicy(name)
	case key.Kind == OperatorPolicyKind && has(host.OperatorPolicies, name):
		return host.checkOperatorPolicy(name)
	}
	return nil
}

func has[V any](all map[string]V, name string) bool {
	_, found := all[name]
	return found
}

// Apply takes in changes that config has accepted. It returns the definitions that may now mean something
// else, in the order of their kinds: those that have changed, and those that name an alias which has.
func (h *Host) Apply(config *Config, changes []Change) (affected []Key) {
	given, deadBefore := config.Hosts[h.name], h.DeadLetterQueue()
	for _, change := range changes {
		affected = append(affected, change.Key())
		// A topic hides an alias of the same name.
		if alias := (Key{AliasKind, change.Name}); change.Kind == AliasKind || change.Kind == TopicKind && has(given.Aliases, change.Name) {
			affected = slices.AppendSeq(append(affected, alias), maps.Keys(given.referrers[alias]))
		}
	}
	affected = sortKeys(affected)
	for _, key := range affected {
		h.load(config, &given, key)
	}
	h.setDefaults(given.resolveQueue(config.Defaults))
	if dead := h.DeadLetterQueue(); dead != deadBefore {
		affected = sortKeys(append(affected, Key{QueueKind, deadBefore.Key}, Key{QueueKind, dead.Key}))
	}
	return affected
}

func sortKeys(keys []Key) []Key {
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(keys)
}

// load copies one definition from the configuration, with its aliases resolved, or drops it if that has none.
func (h *Host) load(config *Config, given *HostConfig, key Key) {
	switch name := key.Name; key.Kind {
	case UserKind:
		copyEntry(h.users, config.Users, name, unchanged)
		copyEntry(h.userSteps, config.UserSteps, name, unchanged)
	case LimitsKind:
		h.Limits = given.Limits
	case QueueTypeKind:
		h.DefaultQueueType = given.DefaultQueueType
	case PolicyKind:
		h.policies.ordinary = h.policies.ordinary.updated(name, given.Policies)
	case OperatorPolicyKind:
		h.policies.operator = h.policies.operator.updated(name, given.OperatorPolicies)
	case AliasKind:
		h.loadAlias(given, name)
	case QueueKind:
		h.Uses.countQueue(h.Queues[name], -1)
		copyEntry(h.Queues, given.Queues, name, given.resolveQueue)
		h.Uses.countQueue(h.Queues[name], 1)
		if naming.IsPattern(name) {
			h.queuePatterns.set(name, has(h.Queues, name))
		}
	case TopicKind:
		h.Uses.countTopic(h.Topics[name], -1)
		copyEntry(h.Topics, given.Topics, name, given.resolveTopic)
		h.Uses.countTopic(h.Topics[name], 1)
		if naming.IsPattern(name) {
			h.topicPatterns.set(name, has(h.Topics, name))
		}
	case ExchangeKind:
		copyEntry(h.Exchanges, given.Exchanges, name, given.resolveExchange)
	case SubscriptionKind:
		copyEntry(h.Subscriptions, given.Subscriptions, name, given.resolveSubscription)
	case FlowKind:
		copyEntry(h.Flows, given.Flows, name, unchanged)
	}
}

func copyEntry[V any](to, from map[string]V, name string, convert func(V) V) {
	if value, found := from[name]; found {
		to[name] = convert(value)
	} else {
		delete(to, name)
	}
}

func unchanged[V any](value V) V { return value }
