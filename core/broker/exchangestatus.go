package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/internal/topology"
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
		slices.SortFunc(x.Bindings, func(a, b BindingStatus) int {
			return cmp.Or(naming.Compare(a.To, b.To), strings.Compare(a.Key, b.Key))
		})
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
		status.Bindings = append(status.Bindings, BindingStatus{
			BindingSettings: b.Settings(),
			Selector:        b.Selector.String(), Configured: b.Configured, Durable: b.Durable(),
		})
	}
	return status
}
