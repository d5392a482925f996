package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
)

// Declarations are what lasts in a virtual host, as the settings that would make it again.
// They leave out the bindings and subscriptions that the configuration has already.
type Declarations struct {
	// Queues has the arguments of each, which are none unless it was declared over AMQP.
	Queues        map[string]message.Properties
	Exchanges     map[string]ExchangeSettings
	Subscriptions map[string]SubscriptionSettings
	// LeftOut describes what lasts and no setting can say, each on one line.
	LeftOut []string
}

// Declarations returns those of a virtual host. users are the names that a setting may refer to.
// The caller decides who may see them.
func (b *Broker) Declarations(vhost string, users map[string]bool) (Declarations, error) {
	h := b.host(vhost)
	if h == nil {
		return Declarations{}, b.absent(vhost)
	}
	if err := h.ended.Load(); err != nil {
		return Declarations{}, err
	}
	d := declaring{host: h, users: users, Declarations: Declarations{
		Queues: map[string]message.Properties{}, Exchanges: map[string]ExchangeSettings{}, Subscriptions: map[string]SubscriptionSettings{},
	}}
	d.collect()
	for _, x := range d.Exchanges {
		slices.SortFunc(x.Bindings, func(a, b BindingSettings) int {
			if order := cmp.Or(compareDestinations(a.To, b.To), strings.Compare(a.Key, b.Key)); order != 0 {
				return order
			}
			return slices.Compare(a.Arguments.Append(nil), b.Arguments.Append(nil))
		})
	}
	slices.Sort(d.LeftOut)
	return d.Declarations, nil
}

type declaring struct {
	Declarations
	host  *host
	users map[string]bool
}

func (d *declaring) collect() {
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	for _, x := range d.host.exchanges {
		d.addExchange(x)
	}
	for _, q := range d.host.queues {
		switch {
		case !q.lasts():
		case q.source != (message.Destination{}):
			d.addSubscription(q)
		case !reserved(q.name):
			d.addQueue(q)
		}
	}
	for name := range d.Exchanges {
		for _, b := range d.host.exchanges[name].bindings {
			d.addBinding(b)
		}
	}
	maps.DeleteFunc(d.Exchanges, func(name string, x ExchangeSettings) bool {
		_, builtIn := builtInExchanges[name]
		return builtIn && len(x.Bindings) == 0 && x.Alternate == "" && !x.Delayed
	})
}

func (d *declaring) leaveOut(format string, args ...any) {
	d.LeftOut = append(d.LeftOut, fmt.Sprintf(format, args...))
}

func (q *line) lasts() bool { return q.durable && !q.autoDelete && !q.generated && q.owner == nil }

func (x *exchange) lasts() bool { return !x.transient && !x.autoDelete }

// nameable reports whether a name can be a key of the file. No key starts with a no-break space.
func nameable(name string) bool {
	return checkConfiguredName(name) == nil && utf8.ValidString(name) && !strings.HasPrefix(name, "\u00a0")
}

// spellable reports whether a destination reads back as it is written.
func spellable(d message.Destination) bool {
	return !strings.Contains(d.Exchange, "/") && utf8.ValidString(d.Exchange) && utf8.ValidString(d.Key)
}

// writable reports whether the file has a form for a value that keeps what it matches.
func writable(v message.Value) bool {
	if text, isText := v.Text(); isText && v.Kind() != message.KindBytes {
		return utf8.ValidString(text)
	}
	switch v.Kind() {
	case message.KindArray:
		return !slices.ContainsFunc(v.Array(), func(item message.Value) bool { return !writable(item) })
	case message.KindTable:
		return !slices.ContainsFunc(v.Table(), func(p message.Property) bool { return !utf8.ValidString(p.Name) || !writable(p.Value) })
	}
	return v.Kind() != message.KindBytes && v.Kind() != message.KindTime
}

func (d *declaring) addExchange(x *exchange) {
	alternate, _ := x.arguments.Get(alternateArgument)
	switch {
	case !x.lasts():
	case !nameable(x.name) || !writable(alternate):
		d.leaveOut("the exchange %q and its bindings, since a file cannot have its name or its alternate's", x.name)
	default:
		settings := ExchangeSettings{Type: string(x.kind), Delayed: x.delayed, Internal: x.internal}
		settings.Alternate, _ = alternate.Text()
		d.Exchanges[x.name] = settings
	}
}

// knownArguments returns those of a queue's declare that the hub acts on.
func knownArguments(q *line) (arguments message.Properties) {
	// With any argument, the queue orders and discards as one that was declared.
	if q.declared || len(q.arguments) > 0 {
		arguments.Set("x-queue-type", message.String("classic"))
		if q.rules.quorum {
			arguments.Set("x-queue-type", message.String("quorum"))
		}
	}
	for _, name := range queueArguments {
		if value, found := q.arguments.Get(name); found {
			arguments.Set(name, value)
		}
	}
	return arguments
}

func (d *declaring) addQueue(q *line) {
	arguments := knownArguments(q)
	if !nameable(q.name) || strings.Contains(q.name, "*") || !writable(message.Table(arguments)) {
		d.leaveOut("the queue %q and its bindings, since a file cannot have its name or its arguments", q.name)
		return
	}
	d.Queues[q.name] = arguments
}

// subscribingBinding returns the one that a subscription was made with, or nil if that has gone.
func (q *line) subscribingBinding() *binding {
	for b := range q.bindings {
		if b.source.name == q.source.Exchange && b.key == q.source.Key && len(b.arguments) == 0 {
			return b
		}
	}
	return nil
}

// canName reports whether a file can have that as a subscription's source.
func (d *declaring) canName(source message.Destination) bool {
	_, hasExchange := d.Exchanges[source.Exchange]
	return hasExchange && !reserved(source.Key) && spellable(source)
}

func (d *declaring) addSubscription(q *line) {
	name, b := strings.TrimPrefix(q.name, message.SubscriptionPrefix), q.subscribingBinding()
	arguments := knownArguments(q)
	switch {
	case d.host.fileSubscribes(q):
	case q.isFlowsSubscription():
	case b == nil || !d.canName(q.source):
		d.leaveOut("the durable subscription %q, since a file cannot have its source, %q", name, q.source)
	case !d.users[q.user] && !b.trusted && !b.permitted:
		d.leaveOut("the durable subscription %q to %q, since its user, %q, is not in the file", name, q.source, q.user)
	case !writable(message.Table(arguments)) || slices.ContainsFunc(q.furtherSources(), func(further message.Destination) bool { return !d.canName(further) }):
		d.leaveOut("the durable subscription %q to %q, since a file cannot have its arguments or its further topics", name, q.source)
	case !utf8.ValidString(name+b.selector.String()+b.notFromClient) || strings.HasPrefix(name, "\u00a0"):
		d.leaveOut("the durable subscription %q to %q, since a file cannot have its name or its selector", name, q.source)
	default:
		settings := SubscriptionSettings{Topic: q.source, Also: q.furtherSources(), Arguments: arguments, Selector: b.selector.String(), NoLocal: b.notFromClient}
		if d.users[q.user] {
			settings.User = q.user
		}
		d.Subscriptions[name] = settings
	}
}

// inFile reports whether the configuration has a binding like b.
func (b *binding) inFile() bool {
	twin := *b
	twin.fromFile = true
	return b.source.bindings[twin.identify()] != nil
}

// limitedByUser reports whether topics pass b only if its maker may read them.
func (b *binding) limitedByUser() bool {
	if b.source.name != message.TopicExchange {
		return false
	}
	if b.user == nil || b.user.Deleted() {
		return !b.trusted && !b.permitted
	}
	return !b.user.HasEveryRight()
}

func (d *declaring) addBinding(b *binding) {
	settings := b.settings()
	if b.limitedByUser() {
		settings.User = b.userName
	}
	_, toQueue := d.Queues[settings.To.Key]
	_, toExchange := d.Exchanges[settings.To.Exchange]
	toSubscription := b.queue != nil && b.queue.lasts() && b.queue.source != (message.Destination{})
	switch {
	case b.inFile(), b.virtual, b.isFurther(), toSubscription && b == b.queue.subscribingBinding():
	case !toQueue && !toExchange && !toSubscription: // it is temporary, or left out with what it leads to
	case !toSubscription && (b.selector != nil || b.notFromConn != nil || b.notFromClient != ""):
		d.leaveOut("the binding of %q to %q with the key %q, since a file cannot have its subscriber's selector", b.source.name, settings.To, b.key)
	case toSubscription || !spellable(settings.To) || !utf8.ValidString(b.key) || !writable(message.Table(b.arguments)):
		d.leaveOut("the binding of %q to %q with the key %q, since a file cannot have its end, key or arguments", b.source.name, settings.To, b.key)
	case settings.User != "" && !d.users[settings.User]:
		d.leaveOut("the binding of %q to %q with the key %q, since its user, %q, is not in the file", b.source.name, settings.To, b.key, settings.User)
	default:
		x := d.Exchanges[b.source.name]
		x.Bindings = append(x.Bindings, settings)
		d.Exchanges[b.source.name] = x
	}
}
