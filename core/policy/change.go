package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
)

// A Kind is a sort of thing that a Change defines.
type Kind uint8

// The kinds, in the order in which a batch of changes takes effect.
const (
	UserKind Kind = iota
	QueueKind
	TopicKind
	ExchangeKind
	SubscriptionKind
)

// A Change sets or removes one definition in a Config.
type Change struct {
	Kind Kind
	// Host is the virtual host, by default the default one. Users belong to all.
	Host, Name string
	// Remove takes the definition away. Otherwise it becomes the fields below that belong to Kind.
	Remove bool

	Queue        Settings
	Topic        TopicSettings
	Exchange     ExchangeSettings
	Subscription SubscriptionSettings
	User         FailurePolicy
	UserSteps    pipeline.Chains
}

// Key returns the definition that changes.
func (c *Change) Key() Key { return Key{c.Kind, c.Name} }

// Concerns reports whether the change is about a virtual host.
func (c *Change) Concerns(host string) bool { return c.Kind == UserKind || c.host() == host }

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

func (c *HostConfig) put(change *Change) (undo func()) {
	switch change.Kind {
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
	}
	return nil
}

func has[V any](all map[string]V, name string) bool {
	_, found := all[name]
	return found
}

// IsLocal reports whether a change affects only what it names. One to a pattern or to an alias's name does not.
func (h *Host) IsLocal(change *Change) bool {
	return change.Kind != QueueKind && change.Kind != TopicKind || !naming.IsPattern(change.Name) && !has(h.Aliases, change.Name)
}

// Apply takes in a local change that Config.Apply has accepted.
func (h *Host) Apply(change *Change) {
	name := change.Name
	switch change.Kind {
	case UserKind:
		put(h.users, change, h.resolvePolicy(change.User))
		put(h.userSteps, change, change.UserSteps)
	case QueueKind:
		h.Uses.countQueue(h.Queues[name], -1)
		put(h.Queues, change, h.resolveQueue(change.Queue))
		h.Uses.countQueue(h.Queues[name], 1)
	case TopicKind:
		h.Uses.countTopic(h.Topics[name], -1)
		put(h.Topics, change, h.resolveTopic(change.Topic))
		h.Uses.countTopic(h.Topics[name], 1)
	case ExchangeKind:
		put(h.Exchanges, change, h.resolveExchange(change.Exchange))
	case SubscriptionKind:
		put(h.Subscriptions, change, h.resolveSubscription(change.Subscription))
	}
}
