package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

// Declarations are what lasts in a virtual host, as the settings that would make it again.
// They leave out the bindings and subscriptions that the configuration has already.
type Declarations struct {
	// Queues has the arguments of each, which are none unless it was declared over AMQP.
	Queues        map[string]message.Properties
	Exchanges     map[string]policy.ExchangeSettings
	Subscriptions map[string]policy.SubscriptionSettings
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
		Queues: map[string]message.Properties{}, Exchanges: map[string]policy.ExchangeSettings{}, Subscriptions: map[string]policy.SubscriptionSettings{},
	}}
	d.collect()
	for _, x := range d.Exchanges {
		slices.SortFunc(x.Bindings, func(a, b policy.BindingSettings) int {
			if order := cmp.Or(naming.Compare(a.To, b.To), strings.Compare(a.Key, b.Key)); order != 0 {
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
		case !q.isPermanent():
		case q.Source != (message.Destination{}):
			d.addSubscription(q)
		case !naming.IsReserved(q.Name):
			d.addQueue(q)
		}
	}
	for name := range d.Exchanges {
		for _, b := range d.host.exchanges[name].bindings {
			d.addBinding(b)
		}
	}
	maps.DeleteFunc(d.Exchanges, func(name string, x policy.ExchangeSettings) bool {
		_, builtIn := policy.BuiltInExchanges[name]
		return builtIn && len(x.Bindings) == 0 && x.Alternate == "" && !x.Delayed
	})
}

func (d *declaring) leaveOut(format string, args ...any) {
	d.LeftOut = append(d.LeftOut, fmt.Sprintf(format, args...))
}

func (q *Queue) isPermanent() bool {
	return q.Durable && !q.autoDelete && !q.generated && q.exclusiveTo == nil
}

func (x *exchange) isPermanent() bool { return !x.transient && !x.autoDelete }

// nameable reports whether a name can be a key of the file. No key starts with a no-break space.
func nameable(name string) bool {
	return policy.CheckConfiguredName(name) == nil && utf8.ValidString(name) && !strings.HasPrefix(name, "\u00a0")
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
	case !x.isPermanent():
	case !nameable(x.name) || !writable(alternate):
		d.leaveOut("the exchange %q and its bindings, since a file cannot have its name or its alternate's", x.name)
	default:
		settings := policy.ExchangeSettings{Type: string(x.kind), Delayed: x.delayed, Internal: x.internal}
		settings.Alternate, _ = alternate.Text()
		d.Exchanges[x.name] = settings
	}
}

// knownArguments returns those of a queue's declare that the hub acts on.
func knownArguments(q *Queue) (arguments message.Properties) {
	// With any argument, the queue orders and discards as one that was declared.
	if q.Declared || len(q.Arguments) > 0 {
		arguments.Set("x-queue-type", message.String("classic"))
		if q.rules.Quorum {
			arguments.Set("x-queue-type", message.String("quorum"))
		}
	}
	for _, name := range policy.QueueArgumentNames {
		if value, found := q.Arguments.Get(name); found {
			arguments.Set(name, value)
		}
	}
	return arguments
}

func (d *declaring) addQueue(q *Queue) {
	arguments := knownArguments(q)
	if !nameable(q.Name) || strings.Contains(q.Name, "*") || !writable(message.Table(arguments)) {
		d.leaveOut("the queue %q and its bindings, since a file cannot have its name or its arguments", q.Name)
		return
	}
	d.Queues[q.Name] = arguments
}

// subscribingBinding returns the one that a subscription was made with, or nil if that has gone.
func (q *Queue) subscribingBinding() *binding {
	for b := range q.bindings {
		if b.source.name == q.Source.Exchange && b.key == q.Source.Key && len(b.arguments) == 0 {
			return b
		}
	}
	return nil
}

// canName reports whether a file can have that as a subscription's source.
func (d *declaring) canName(source message.Destination) bool {
	_, hasExchange := d.Exchanges[source.Exchange]
	return hasExchange && !naming.IsReserved(source.Key) && spellable(source)
}

func (d *declaring) addSubscription(q *Queue) {
	name, b := strings.TrimPrefix(q.Name, message.SubscriptionPrefix), q.subscribingBinding()
	arguments := knownArguments(q)
	switch {
	case d.host.config.NamesSubscription(q.Name):
	case q.IsFlowSubscription():
	case b == nil || !d.canName(q.Source):
		d.leaveOut("the durable subscription %q, since a file cannot have its source, %q", name, q.Source)
	case !d.users[q.User] && !b.trusted && !b.permitted:
		d.leaveOut("the durable subscription %q to %q, since its user, %q, is not in the file", name, q.Source, q.User)
	case !writable(message.Table(arguments)) || slices.ContainsFunc(q.furtherSources(), func(further message.Destination) bool { return !d.canName(further) }):
		d.leaveOut("the durable subscription %q to %q, since a file cannot have its arguments or its further topics", name, q.Source)
	case !utf8.ValidString(name+b.selector.String()+b.notFromClient) || strings.HasPrefix(name, "\u00a0"):
		d.leaveOut("the durable subscription %q to %q, since a file cannot have its name or its selector", name, q.Source)
	default:
		settings := policy.SubscriptionSettings{Topic: q.Source, Also: q.furtherSources(), Arguments: arguments, Selector: b.selector.String(), NoLocal: b.notFromClient}
		if d.users[q.User] {
			settings.User = q.User
		}
		d.Subscriptions[name] = settings
	}
}

// isAlsoConfigured reports whether the configuration has a binding like b.
func (b *binding) isAlsoConfigured() bool {
	twin := *b
	twin.configured = true
	return b.source.bindings[twin.identify()] != nil
}

// limitedByUser reports whether topics pass b only if its maker may read them.
func (h *host) limitedByUser(b *binding) bool {
	if b.source.name != message.TopicExchange {
		return false
	}
	if h.makerOf(b) == nil {
		return !b.trusted && !b.permitted
	}
	return !b.user.HasEveryRight()
}

func (d *declaring) addBinding(b *binding) {
	settings := b.settings()
	if d.host.limitedByUser(b) {
		settings.User = b.userName
	}
	_, toQueue := d.Queues[settings.To.Key]
	_, toExchange := d.Exchanges[settings.To.Exchange]
	toSubscription := b.queue != nil && b.queue.isPermanent() && b.queue.Source != (message.Destination{})
	switch {
	case b.isAlsoConfigured(), b.virtual, b.isFurther(), toSubscription && b == b.queue.subscribingBinding():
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
