package broker

import (
	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

// Exchanges returns those of a virtual host, by name. The caller decides who may see them.
func (b *Broker) Exchanges(vhost string) ([]inspect.ExchangeStatus, error) {
	h := b.host(vhost)
	if h == nil {
		return nil, b.absent(vhost)
	}
	h.mu.Lock()
	all := inspect.Exchanges(h.topology)
	h.mu.Unlock()
	inspect.SortExchanges(all)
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

// BindingsOf returns those that lead to a queue, or that have a topic's very name as their key.
// Its cost does not depend on how many others there are.
func (b *Broker) BindingsOf(vhost string, d message.Destination) ([]inspect.BindingStatus, error) {
	h, err := b.lockServing(vhost)
	if err != nil {
		return nil, err
	}
	defer h.mu.Unlock()
	switch q := h.queues[d.Key]; {
	case d.IsQueue() && q != nil:
		return inspect.BindingsOfQueue(&q.Node), nil
	case d.IsTopic():
		return inspect.BindingsOfTopic(h.topology, d), nil
	}
	return nil, nil
}
