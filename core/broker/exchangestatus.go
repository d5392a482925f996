package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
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
	all := make([]ExchangeStatus, 0, len(h.exchanges))
	for _, x := range h.exchanges {
		all = append(all, x.status())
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

func (x *exchange) status() ExchangeStatus {
	status := ExchangeStatus{Name: x.name, Type: string(x.kind), Durable: !x.transient, AutoDelete: x.autoDelete, Internal: x.internal, Delayed: x.delayed}
	_, status.BuiltIn = policy.BuiltInExchanges[x.name]
	status.Alternate = x.alternate
	for _, b := range x.bindings {
		status.Bindings = append(status.Bindings, BindingStatus{
			BindingSettings: b.settings(),
			Selector:        b.selector.String(), Configured: b.configured, Durable: b.durable(),
		})
	}
	return status
}

func (b *binding) settings() policy.BindingSettings {
	settings := policy.BindingSettings{Key: b.key, Arguments: b.arguments}
	if b.queue != nil {
		settings.To = b.queue.Destination()
	} else {
		settings.To = b.exchange.destination()
	}
	return settings
}

// DeclareSubscription makes the subscription that Subscribe would, and no consumer.
func (s *Session) DeclareSubscription(options SubscribeOptions) error {
	h := s.enter()
	defer s.leave()
	options.Source = h.config.Resolve(options.Source)
	if options.Source.IsQueue() || !options.Durable {
		return refusal.New(refusal.Invalid, "only a durable subscription to a topic or an exchange can be made without a consumer")
	}
	_, err := s.subscription(options, false)
	return err
}
