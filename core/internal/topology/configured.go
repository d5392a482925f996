package topology

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

// ConfigureExchange makes an exchange what the configuration says, if that names it, and keeps the
// bindings that clients have given it. It returns an error for each that does not suit a new type.
func (t *Topology) ConfigureExchange(name string) (dropped []error) {
	settings, named := t.config.Exchanges[name]
	kind, _ := settings.Kind()
	wanted := &Exchange{Name: name, Kind: kind, Delayed: settings.Delayed, Internal: settings.Internal}
	if settings.Alternate != "" {
		wanted.Arguments.Set(AlternateArgument, message.String(settings.Alternate))
	}
	wanted.setHashArguments(settings.HashInput())
	old := t.Exchanges[name]
	if !named || old != nil && exchanges.Value.Encode(old) == exchanges.Value.Encode(wanted) {
		return nil
	}
	t.journal.Begin()
	defer t.journal.End()
	t.AddExchange(wanted)
	if old == nil {
		return nil
	}
	kept := slices.AppendSeq(slices.Collect(maps.Values(old.Bindings)), maps.Keys(old.incoming))
	for _, b := range kept {
		detach(b)
		bindings.Unset(t.journal, b.identity)
	}
	for _, b := range kept {
		if b.Configured && b.Source == old {
			continue // ConfigureBindings makes those of the new settings
		}
		if b.Source == old {
			b.Source = wanted
		}
		if b.ToExchange == old {
			b.ToExchange = wanted
		}
		if err := t.Bind(b); err != nil {
			dropped = append(dropped, fmt.Errorf("key %q: %w", b.Key, err))
		}
	}
	return dropped
}

// ConfigureBindings gives an exchange, if there is one, the bindings among its settings and the alternate
// that a policy asks for. ensureQueue returns the queue of a name, and makes it if need be.
func (t *Topology) ConfigureBindings(name string, ensureQueue func(name string) Queue) {
	x := t.Exchanges[name]
	if x == nil {
		return
	}
	t.chooseAlternate(x)
	for _, b := range x.Bindings {
		if b.Configured {
			detach(b)
		}
	}
	for _, each := range t.config.Exchanges[name].Bindings {
		b := t.configuredBinding(message.Destination{Exchange: name, Key: each.Key}, each.User)
		b.Arguments, b.Configured = each.Arguments, true
		if each.To.IsQueue() {
			b.Queue = ensureQueue(each.To.Key)
		} else {
			b.ToExchange = t.Exchanges[each.To.Exchange]
		}
		_ = t.Bind(b) // HostConfig.Validate has seen the router accept it
	}
}

// SubscriptionBindings returns those of a configured subscription, with no queue yet.
func (t *Topology) SubscriptionBindings(settings policy.SubscriptionSettings) (all []*Binding) {
	for i, source := range settings.Sources() {
		b := t.configuredBinding(source, settings.User)
		b.Selector, _ = settings.ParseSelector() // HostConfig.Validate has read it
		b.NotFromClient = settings.NoLocal
		if i > 0 {
			b.Arguments = FurtherArguments
		}
		all = append(all, b)
	}
	return all
}

// configuredBinding starts one that is limited by a user's rights, or with no user by none.
func (t *Topology) configuredBinding(source message.Destination, user string) *Binding {
	b := &Binding{Source: t.Exchanges[source.Exchange], Key: source.Key, userName: user, user: t.users.Lookup(user), Trusted: user == ""}
	b.permitted = b.user != nil && b.user.HasPermissions()
	return b
}
