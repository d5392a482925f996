package manage

import (
	"slices"

	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/message"
)

// defaultExchange has the empty name, and is not among the broker's.
var defaultExchange = inspect.ExchangeStatus{Type: "direct", BuiltIn: true, Durable: true}

// Exchange looks one up, without its bindings. One that the caller may not see is not found.
func (o *Operator) Exchange(vhost, name string) (x inspect.ExchangeStatus, err error) {
	if err := o.needToSee(vhost); err != nil || name == "" {
		return defaultExchange, err
	}
	if !o.mayList(vhost, message.Destination{Exchange: name}) {
		return x, errorf(NotFound, "no exchange '%s' in vhost '%s'", name, vhost)
	}
	return o.hub.Core.Exchange(vhost, name)
}

// EachExchangeList visits one virtual host, or with "" all that this node serves, with the exchanges
// that the caller may see, by name and without their bindings.
func (o *Operator) EachExchangeList(vhost string, visit func(vhost string, exchanges []inspect.ExchangeStatus)) error {
	return o.eachVHost(vhost, func(vhost string) error {
		all, err := o.hub.Core.BareExchanges(vhost)
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(x inspect.ExchangeStatus) bool { return !o.mayList(vhost, message.Destination{Exchange: x.Name}) })
		visit(vhost, slices.Insert(all, 0, defaultExchange))
		return nil
	})
}

// BindingsFrom lists those of an exchange. The default one has a binding to each queue.
func (o *Operator) BindingsFrom(vhost, exchange string) (all []inspect.BindingStatus, err error) {
	if err := o.needToSee(vhost); err != nil {
		return nil, err
	}
	if exchange == "" {
		err = o.EachQueue(vhost, func(q Queue) { all = append(all, defaultBinding(q.Destination)) })
		return all, err
	}
	all, err = o.hub.Core.BindingsFrom(vhost, exchange)
	return o.visibleBindings(vhost, all), err
}

// BindingsTo lists those that lead to a queue, the default exchange's first, or to an exchange.
func (o *Operator) BindingsTo(vhost string, to message.Destination) (all []inspect.BindingStatus, err error) {
	if err := o.needToSee(vhost); err != nil {
		return nil, err
	}
	if !to.IsQueue() {
		all, err = o.hub.Core.BindingsToExchange(vhost, to.Exchange)
		return o.visibleBindings(vhost, all), err
	}
	all, err = o.hub.Core.BindingsOf(vhost, to)
	if _, exists := o.hub.Core.Destination(vhost, to); exists {
		all = slices.Insert(all, 0, defaultBinding(to))
	}
	return o.visibleBindings(vhost, all), err
}

// EachBindingList is EachExchangeList for bindings, which come by exchange.
func (o *Operator) EachBindingList(vhost string, visit func(vhost string, bindings []inspect.BindingStatus)) error {
	return o.eachVHost(vhost, func(vhost string) error {
		all, err := o.BindingsFrom(vhost, "")
		if err != nil {
			return err
		}
		exchanges, err := o.hub.Core.Exchanges(vhost)
		if err != nil {
			return err
		}
		for _, x := range exchanges {
			all = append(all, o.visibleBindings(vhost, x.Bindings)...)
		}
		visit(vhost, all)
		return nil
	})
}

func defaultBinding(queue message.Destination) (b inspect.BindingStatus) {
	b.To, b.Key = queue, queue.Key
	return b
}

// visibleBindings keeps those of which the caller may see both ends.
func (o *Operator) visibleBindings(vhost string, all []inspect.BindingStatus) []inspect.BindingStatus {
	return slices.DeleteFunc(all, func(b inspect.BindingStatus) bool {
		return !o.mayList(vhost, b.To) || b.Exchange != "" && !o.mayList(vhost, message.Destination{Exchange: b.Exchange})
	})
}
