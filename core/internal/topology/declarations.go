package topology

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

// Declarations returns the settings that would make the lasting exchanges, bindings and these queues again.
// users are the names that a setting may refer to.
func (t *Topology) Declarations(queues []*Node, users map[string]bool) policy.Declarations {
	d := exporter{topology: t, users: users, Declarations: policy.Declarations{
		Queues: map[string]message.Properties{}, Exchanges: map[string]policy.ExchangeSettings{}, Subscriptions: map[string]policy.SubscriptionSettings{},
	}}
	for _, x := range t.Exchanges {
		d.addExchange(x)
	}
	for _, q := range queues {
		switch {
		case !q.isPermanent():
		case q.IsSubscription():
			d.addSubscription(q)
		case !naming.IsReserved(q.Name):
			d.addQueue(q)
		}
	}
	for name := range d.Exchanges {
		for _, b := range t.Exchanges[name].Bindings {
			d.addBinding(b)
		}
		x := d.Exchanges[name]
		slices.SortFunc(x.Bindings, compareBindings)
	}
	maps.DeleteFunc(d.Exchanges, func(name string, x policy.ExchangeSettings) bool {
		_, builtIn := policy.BuiltInExchanges[name]
		return builtIn && len(x.Bindings) == 0 && x.Alternate == "" && !x.Delayed
	})
	slices.Sort(d.LeftOut)
	return d.Declarations
}

func compareBindings(a, b policy.BindingSettings) int {
	if order := cmp.Or(naming.Compare(a.To, b.To), strings.Compare(a.Key, b.Key)); order != 0 {
		return order
	}
	return slices.Compare(a.Arguments.Append(nil), b.Arguments.Append(nil))
}

// An exporter collects Declarations.
type exporter struct {
	policy.Declarations
	topology *Topology
	users    map[string]bool
}

func (d *exporter) leaveOut(format string, args ...any) {
	d.LeftOut = append(d.LeftOut, fmt.Sprintf(format, args...))
}

func (d *exporter) addExchange(x *Exchange) {
	alternate, _ := x.Arguments.Get(AlternateArgument)
	switch {
	case x.Transient || x.AutoDelete:
	case !nameable(x.Name) || !writable(alternate):
		d.leaveOut("the exchange %q and its bindings, since a file cannot have its name or its alternate's", x.Name)
	case !utf8.ValidString(x.hashInput.Header):
		d.leaveOut("the exchange %q and its bindings, since a file cannot have the name of the header that it hashes", x.Name)
	default:
		settings := policy.ExchangeSettings{Type: string(x.Kind), Delayed: x.Delayed, Internal: x.Internal}
		settings.HashHeader, settings.HashProperty = x.hashInput.Header, x.hashInput.Property
		settings.Alternate, _ = alternate.Text()
		d.Exchanges[x.Name] = settings
	}
}

func (d *exporter) addQueue(q *Node) {
	arguments := d.knownArguments(q)
	if !nameable(q.Name) || strings.Contains(q.Name, "*") || !writable(message.Table(arguments)) {
		d.leaveOut("the queue %q and its bindings, since a file cannot have its name or its arguments", q.Name)
		return
	}
	d.Queues[q.Name] = arguments
}

// canName reports whether a file can have that as a subscription's source.
func (d *exporter) canName(source message.Destination) bool {
	_, hasExchange := d.Exchanges[source.Exchange]
	return hasExchange && !naming.IsReserved(source.Key) && spellable(source)
}

func (d *exporter) addSubscription(q *Node) {
	name, b := strings.TrimPrefix(q.Name, message.SubscriptionPrefix), q.subscribingBinding()
	arguments := d.knownArguments(q)
	switch {
	case d.topology.config.NamesSubscription(q.Name):
	case q.IsFlowSubscription():
	case b == nil || !d.canName(q.Source):
		d.leaveOut("the durable subscription %q, since a file cannot have its source, %q", name, q.Source)
	case !d.users[q.User] && !b.Trusted && !b.permitted:
		d.leaveOut("the durable subscription %q to %q, since its user, %q, is not in the file", name, q.Source, q.User)
	case !writable(message.Table(arguments)) || slices.ContainsFunc(q.FurtherSources(), func(further message.Destination) bool { return !d.canName(further) }):
		d.leaveOut("the durable subscription %q to %q, since a file cannot have its arguments or its further topics", name, q.Source)
	case !utf8.ValidString(name+b.Selector.String()+b.NotFromClient) || strings.HasPrefix(name, "\u00a0"):
		d.leaveOut("the durable subscription %q to %q, since a file cannot have its name or its selector", name, q.Source)
	default:
		settings := policy.SubscriptionSettings{Topic: q.Source, Also: q.FurtherSources(), Arguments: arguments, Selector: b.Selector.String(), NoLocal: b.NotFromClient}
		if d.users[q.User] {
			settings.User = q.User
		}
		d.Subscriptions[name] = settings
	}
}

func (d *exporter) addBinding(b *Binding) {
	settings := b.Settings()
	if d.topology.limitedByUser(b) {
		settings.User = b.userName
	}
	_, toQueue := d.Queues[settings.To.Key]
	_, toExchange := d.Exchanges[settings.To.Exchange]
	toSubscription := b.Queue != nil && b.Queue.node().isPermanent() && b.Queue.node().Source != (message.Destination{})
	switch {
	case b.IsAlsoConfigured(), b.virtual, b.isFurther(), toSubscription && b == b.Queue.node().subscribingBinding():
	case !toQueue && !toExchange && !toSubscription: // it is temporary, or left out with what it leads to
	case !toSubscription && (b.Selector != nil || b.NotFromConn != 0 || b.NotFromClient != ""):
		d.leaveOut("the binding of %q to %q with the key %q, since a file cannot have its subscriber's selector", b.Source.Name, settings.To, b.Key)
	case toSubscription || !spellable(settings.To) || !utf8.ValidString(b.Key) || !writable(message.Table(b.Arguments)):
		d.leaveOut("the binding of %q to %q with the key %q, since a file cannot have its end, key or arguments", b.Source.Name, settings.To, b.Key)
	case settings.User != "" && !d.users[settings.User]:
		d.leaveOut("the binding of %q to %q with the key %q, since its user, %q, is not in the file", b.Source.Name, settings.To, b.Key, settings.User)
	default:
		x := d.Exchanges[b.Source.Name]
		x.Bindings = append(x.Bindings, settings)
		d.Exchanges[b.Source.Name] = x
	}
}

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

// knownArguments returns those of a queue's declare that the hub acts on.
func (d *exporter) knownArguments(q *Node) (arguments message.Properties) {
	// With any argument, the queue orders and discards as one that was declared.
	if !q.Declared && !q.Stream && len(q.Arguments) == 0 {
		return nil
	}
	rules := d.topology.config.RulesOf(&q.Definition)
	arguments.Set("x-queue-type", message.String(rules.Type()))
	for _, name := range policy.QueueArgumentNames {
		if value, found := q.Arguments.Get(name); found && policy.Suits(rules.Type(), name) {
			arguments.Set(name, value)
		}
	}
	return arguments
}
