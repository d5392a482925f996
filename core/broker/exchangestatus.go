package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

// ExchangeStatus describes an exchange to operators.
type ExchangeStatus struct {
	Name, Type, Alternate                           string
	BuiltIn, Durable, AutoDelete, Internal, Delayed bool
	Bindings                                        []BindingStatus
}

// BindingStatus describes a binding. Its Arguments must not be changed.
type BindingStatus struct {
	policy.BindingSettings
	// Exchange is where it leads from.
	Exchange string
	Selector string
	// Configured ones are among the exchange's settings. Durable ones are in the journal.
	Configured, Durable bool
}

// Exchanges returns those of a virtual host, by name. The caller decides who may see them.
func (b *Broker) Exchanges(vhost string) ([]ExchangeStatus, error) {
	h := b.host(vhost)
	if h == nil {
		return nil, b.absent(vhost)
	}
	h.mu.Lock()
	all := make([]ExchangeStatus, 0, len(h.topology.Exchanges))
	for _, x := range h.topology.Exchanges {
		all = append(all, exchangeStatus(x))
	}
	h.mu.Unlock()
	slices.SortFunc(all, func(a, b ExchangeStatus) int { return strings.Compare(a.Name, b.Name) })
	for _, x := range all {
		slices.SortFunc(x.Bindings, compareBindings)
	}
	return all, nil
}

// Declarations returns those of a virtual host. users are the names that a setting may refer to.
// The caller decides who may see them.
func (b *Broker) Declarations(vhost string, users map[string]bool) (policy.Declarations, error) {
	h, err := b.lockServing(vhost)
	if err != nil {
		return policy.Declarations{}, err
	}
	defer h.mu.Unlock()
	nodes := make([]*topology.Node, 0, len(h.queues))
	for _, q := range h.queues {
		nodes = append(nodes, &q.Node)
	}
	return h.topology.Declarations(nodes, users), nil
}

func exchangeStatus(x *topology.Exchange) ExchangeStatus {
	status := ExchangeStatus{Name: x.Name, Type: string(x.Kind), Durable: !x.Transient, AutoDelete: x.AutoDelete, Internal: x.Internal, Delayed: x.Delayed}
	_, status.BuiltIn = policy.BuiltInExchanges[x.Name]
	status.Alternate = x.Alternate
	for _, b := range x.Bindings {
		status.Bindings = append(status.Bindings, bindingStatus(b))
	}
	return status
}

func bindingStatus(b *topology.Binding) BindingStatus {
	return BindingStatus{BindingSettings: b.Settings(), Exchange: b.Source.Name, Selector: b.Selector.String(), Configured: b.Configured, Durable: b.Durable()}
}

func compareBindings(a, b BindingStatus) int {
	return cmp.Or(strings.Compare(a.Exchange, b.Exchange), naming.Compare(a.To, b.To), strings.Compare(a.Key, b.Key))
}

// BindingsOf returns those that lead to a queue, or that have a topic's very name as their key.
// Its cost does not depend on how many others there are.
func (b *Broker) BindingsOf(vhost string, d message.Destination) (all []BindingStatus, _ error) {
	h, err := b.lockServing(vhost)
	if err != nil {
		return nil, err
	}
	defer h.mu.Unlock()
	if q := h.queues[d.Key]; q != nil && d.IsQueue() {
		for each := range q.Bindings {
			all = append(all, bindingStatus(each))
		}
	} else if d.IsTopic() {
		for _, each := range h.topology.Exchanges[d.Exchange].Route(d.Key, nil, nil) {
			if each.Key == d.Key {
				all = append(all, bindingStatus(each))
			}
		}
	}
	slices.SortFunc(all, compareBindings)
	return all, nil
}
