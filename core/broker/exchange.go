package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
)

const alternateArgument = "alternate-exchange"

type exchange struct {
	name                          string
	kind                          route.Kind
	arguments                     message.Properties
	autoDelete, internal, delayed bool
	// transient is only shown and compared. As in RabbitMQ 4.2, every exchange outlives a restart.
	transient bool
	alternate string // by its argument or a policy; empty for none

	router   *route.Router[*binding]
	bindings map[string]*binding   // from it, by identity
	incoming map[*binding]struct{} // to it
	routed   uint64
}

func (x *exchange) start() *exchange {
	x.router, x.bindings, x.incoming = route.New[*binding](x.kind), map[string]*binding{}, map[*binding]struct{}{}
	return x
}

func (x *exchange) destination() message.Destination { return message.Destination{Exchange: x.name} }

// A binding leads from an exchange to a queue or to another exchange.
type binding struct {
	source     *exchange
	queue      *Queue
	exchange   *exchange
	key        string
	arguments  message.Properties
	identity   string
	configured bool
	virtual    bool // it follows from the name of a queue that a virtual topic feeds

	// A subscription's binding filters.
	selector      *selector.Selector
	notFromConn   *Conn
	notFromClient string

	// Topics pass only if whoever made the binding may read them. One that an
	// administrator made is trusted, and outlives its maker.
	userName string
	user     *access.User
	trusted  bool
	// permitted is set if permissions allowed its key. As in RabbitMQ, it then takes whatever
	// matches that, whatever becomes of its maker. Channels still go by membership.
	permitted bool
}

// identify sets and returns what makes two bindings the same one.
func (b *binding) identify() string {
	arguments := slices.Clone(b.arguments)
	slices.SortStableFunc(arguments, func(a, b message.Property) int { return strings.Compare(a.Name, b.Name) })
	for i, argument := range arguments {
		if n, ok := argument.Value.Int(); ok {
			arguments[i].Value = message.Int(n)
		}
	}
	var toQueue, toExchange string
	if b.queue != nil {
		toQueue = b.queue.Name
	} else {
		toExchange = b.exchange.name
	}
	b.identity = encode([]field{
		{name: "f", text: &b.source.name}, {name: "q", text: &toQueue}, {name: "x", text: &toExchange},
		{name: "k", text: &b.key}, {name: "a", table: &arguments}, {name: "c", flag: &b.configured}, {name: "v", flag: &b.virtual},
	})
	return b.identity
}

func (b *binding) durable() bool {
	return !b.configured && !b.virtual && (b.queue == nil || b.queue.Durable)
}

// link puts a binding into effect.
func (h *host) link(b *binding) error {
	if err := b.source.router.Add(b.key, b.arguments, b); err != nil {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	b.source.bindings[b.identify()] = b
	if b.queue == nil {
		b.exchange.incoming[b] = struct{}{}
		return nil
	}
	if b.queue.bindings == nil {
		b.queue.bindings = map[*binding]struct{}{}
	}
	b.queue.bindings[b] = struct{}{}
	return nil
}

func (h *host) unlink(b *binding) {
	if b.source.bindings[b.identity] != b {
		return
	}
	b.source.router.Remove(b.key, b)
	delete(b.source.bindings, b.identity)
	if b.queue != nil {
		delete(b.queue.bindings, b)
	} else {
		delete(b.exchange.incoming, b)
	}
}

// bind adds a binding, unless there is one like it.
func (h *host) bind(b *binding) error {
	if b.source.bindings[b.identify()] != nil {
		return nil
	}
	if err := h.link(b); err != nil {
		return err
	}
	if b.durable() {
		h.saveBinding(b)
	}
	return nil
}

func (h *host) unbind(b *binding) {
	h.journal.Begin()
	defer h.journal.End()
	if h.unlink(b); b.durable() {
		h.undefine(bindingTable, b.identity)
	}
	if x := b.source; x.autoDelete && len(x.bindings) == 0 {
		h.deleteExchange(x)
	}
}

func (h *host) addExchange(x *exchange) {
	h.exchanges[x.name] = x.start()
	h.chooseAlternate(x)
	h.define(exchangeTable, x.name, x.fields())
}

func (h *host) deleteExchange(x *exchange) {
	if h.exchanges[x.name] != x {
		return
	}
	h.journal.Begin()
	defer h.journal.End()
	delete(h.exchanges, x.name)
	for _, b := range x.bindings {
		h.unbind(b)
	}
	for b := range x.incoming {
		h.unbind(b)
	}
	h.undefine(exchangeTable, x.name)
}

// configureExchange makes an exchange what the configuration says, and keeps the
// bindings that clients have given it.
func (h *host) configureExchange(name string, settings policy.ExchangeSettings) {
	kind, _ := settings.Kind()
	wanted := &exchange{name: name, kind: kind, delayed: settings.Delayed, internal: settings.Internal}
	if settings.Alternate != "" {
		wanted.arguments.Set(alternateArgument, message.String(settings.Alternate))
	}
	x := h.exchanges[name]
	if x != nil && encode(x.fields()) == encode(wanted.fields()) {
		return
	}
	h.journal.Begin()
	defer h.journal.End()
	if h.addExchange(wanted); x == nil {
		return
	}
	var bindings []*binding
	for _, b := range x.bindings {
		bindings = append(bindings, b)
	}
	for b := range x.incoming {
		bindings = append(bindings, b)
	}
	for _, b := range bindings {
		h.unlink(b)
		h.journal.Unset(bindingTable, b.identity)
	}
	for _, b := range bindings {
		if b.source == x {
			b.source = wanted
		}
		if b.exchange == x {
			b.exchange = wanted
		}
		if err := h.bind(b); err != nil {
			h.log.Warn("a binding does not suit the exchange's new type and is dropped", "exchange", name, "key", b.key, "error", err)
		}
	}
}
