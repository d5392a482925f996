package rabbitdef

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
)

// Definitions are what an export has and an import takes. That of one virtual host has only the last five.
type Definitions struct {
	Users            []User             `json:"users,omitzero"`
	VHosts           []VHost            `json:"vhosts,omitzero"`
	Permissions      []Permissions      `json:"permissions,omitzero"`
	TopicPermissions []TopicPermissions `json:"topic_permissions,omitzero"`
	GlobalParameters []Parameter        `json:"global_parameters,omitzero"`

	Parameters []Parameter `json:"parameters"`
	Policies   []Policy    `json:"policies"`
	Queues     []Queue     `json:"queues"`
	Exchanges  []Exchange  `json:"exchanges"`
	Bindings   []Binding   `json:"bindings"`
}

// A VHost may have its metadata beside its name, or under metadata, or both.
type VHost struct {
	Name string `json:"name"`
	Metadata
	Nested  Metadata `json:"metadata"`
	Limits  Limits   `json:"limits,omitempty"`
	Tracing bool     `json:"tracing,omitempty"`
}

// Metadata describes a virtual host.
type Metadata struct {
	Description      string `json:"description"`
	Tags             Tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type,omitempty"`
	Protected        bool   `json:"protected_from_deletion,omitempty"`
}

// Merged returns the metadata from both places. The default queue type is empty if it is not given.
func (v VHost) Merged() Metadata {
	merged := Metadata{Description: cmp.Or(v.Description, v.Nested.Description), Tags: v.Tags, Protected: v.Protected || v.Nested.Protected}
	if len(merged.Tags) == 0 {
		merged.Tags = v.Nested.Tags
	}
	for _, kind := range []string{v.Nested.DefaultQueueType, v.DefaultQueueType} {
		if kind != "" && kind != "undefined" {
			merged.DefaultQueueType = kind
		}
	}
	return merged
}

// A Parameter is a run-time parameter. A global one has no virtual host and no component.
type Parameter struct {
	Value     json.RawMessage `json:"value"`
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
}

// A Queue is durable unless it says otherwise.
type Queue struct {
	Name       string `json:"name"`
	VHost      string `json:"vhost,omitempty"`
	Durable    *bool  `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Arguments  Table  `json:"arguments"`
}

// An Exchange is durable unless it says otherwise.
type Exchange struct {
	Name       string `json:"name"`
	VHost      string `json:"vhost,omitempty"`
	Type       string `json:"type"`
	Durable    *bool  `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal"`
	Arguments  Table  `json:"arguments"`
}

// A Binding leads from an exchange to a queue or an exchange.
type Binding struct {
	Source          string `json:"source"`
	VHost           string `json:"vhost,omitempty"`
	Destination     string `json:"destination"`
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       Table  `json:"arguments"`
}

// AddBatch adds a virtual host's queues, exchanges and bindings.
func (d *Definitions) AddBatch(vhost string, b declare.Batch) {
	for _, q := range b.Queues {
		d.Queues = append(d.Queues, Queue{q.Name, vhost, &q.Durable, q.AutoDelete, Table(q.Arguments)})
	}
	for _, x := range b.Exchanges {
		d.Exchanges = append(d.Exchanges, Exchange{x.Name, vhost, x.Type, &x.Durable, x.AutoDelete, x.Internal, Table(x.Arguments)})
	}
	for _, each := range b.Bindings {
		kind := "queue"
		if each.ToExchange {
			kind = "exchange"
		}
		d.Bindings = append(d.Bindings, Binding{each.Exchange, vhost, each.To, kind, each.Key, Table(each.Arguments)})
	}
}

// Batches returns the queues, exchanges and bindings by virtual host. Unless only is empty, they all go there.
// As RabbitMQ does, it passes over those that the broker makes and names itself.
func (d *Definitions) Batches(only string) (map[string]*declare.Batch, error) {
	all := map[string]*declare.Batch{}
	in := func(vhost string) *declare.Batch {
		vhost = cmp.Or(only, vhost)
		if all[vhost] == nil {
			all[vhost] = &declare.Batch{}
		}
		return all[vhost]
	}
	isOwn := func(name string) bool { return strings.HasPrefix(name, naming.AMQPPrefix) }
	for _, q := range d.Queues {
		if b := in(q.VHost); !isOwn(q.Name) {
			b.Queues = append(b.Queues, declare.QueueSpec{
				Name: q.Name, Durable: q.Durable == nil || *q.Durable, AutoDelete: q.AutoDelete, Arguments: message.Properties(q.Arguments),
			})
		}
	}
	for _, x := range d.Exchanges {
		if b := in(x.VHost); x.Name != "" && !isOwn(x.Name) {
			b.Exchanges = append(b.Exchanges, declare.ExchangeSpec{
				Name: x.Name, Type: x.Type, Durable: x.Durable == nil || *x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
				Arguments: message.Properties(x.Arguments),
			})
		}
	}
	for _, each := range d.Bindings {
		switch b, toQueue := in(each.VHost), each.DestinationType == "queue"; {
		case !toQueue && each.DestinationType != "exchange":
			return nil, fmt.Errorf("the binding of %.255q to %.255q: destination_type must be queue or exchange", each.Source, each.Destination)
		case toQueue && (isOwn(each.Destination) || each.Source == "" && each.RoutingKey == each.Destination):
		default:
			b.Bindings = append(b.Bindings, declare.BindingSpec{
				Exchange: each.Source, To: each.Destination, ToExchange: !toQueue, Key: each.RoutingKey, Arguments: message.Properties(each.Arguments),
			})
		}
	}
	if all[""] != nil {
		return nil, errors.New("a queue, an exchange or a binding has no vhost; import one virtual host's definitions at /api/definitions/VHOST")
	}
	return all, nil
}
