package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

type bindingInput struct {
	InVHost
	Body api.Binding
}

type subscriptionInput struct {
	OfDefinition
	Body api.Subscription
}

type deleteDestinationInput struct {
	OfDestination
	Removal
}

func (s *Server) registerRouting(routes huma.API) {
	show(routes, "list-exchanges", "/exchanges", "List a virtual host's exchanges", listExchanges)
	show(routes, "list-bindings", "/bindings", "List a virtual host's bindings", func(c *call, in *InVHost) ([]api.Binding, error) {
		return c.bindings(in.VHost)
	})
	manage(routes, huma.Operation{OperationID: "bind", Method: http.MethodPost, Path: "/bindings", Summary: "Add a binding"},
		func(c *call, in *bindingInput) (*struct{}, error) { return nil, s.bind(c, in) })
	manage(routes, huma.Operation{OperationID: "unbind", Method: http.MethodDelete, Path: "/bindings", Summary: "Remove a binding"},
		func(c *call, in *bindingInput) (*struct{}, error) { return nil, s.unbind(c, in) })
	manage(routes, huma.Operation{
		OperationID: "put-subscription", Method: http.MethodPut, Path: "/subscriptions/{name}", Summary: "Make or change a durable subscription",
		Description: "A change keeps the messages that it has collected, and is refused while it has a consumer.",
	}, func(c *call, in *subscriptionInput) (*struct{}, error) { return nil, s.subscribe(c, in) })
	manage(routes, huma.Operation{
		OperationID: "delete-subscription", Method: http.MethodDelete, Path: "/subscriptions/{name}", Summary: "Delete a subscription and its messages",
	}, func(c *call, in *undefineInput) (*answer[api.Removed], error) {
		return s.remove(c, placeOf(in.VHost, message.Queue(message.SubscriptionPrefix+in.Name)), in.Removal)
	})
	manage(routes, huma.Operation{
		OperationID: "delete-destination", Method: http.MethodDelete, Path: "/destination", Summary: "Delete a destination, by name or alias",
	}, func(c *call, in *deleteDestinationInput) (*answer[api.Removed], error) {
		d, err := c.hub.Resolve(in.VHost, in.Name)
		if err != nil {
			return nil, invalid("name", err)
		}
		return s.remove(c, placeOf(in.VHost, d), in.Removal)
	})
}

func placeOf(vhost string, d message.Destination) spec.Place {
	switch {
	case d.IsQueue():
		return spec.Place{Kind: api.Queues, VHost: vhost, Name: d.Key}
	case d.IsTopic():
		return spec.Place{Kind: api.Topics, VHost: vhost, Name: d.Key}
	}
	return spec.Place{Kind: api.Exchanges, VHost: vhost, Name: d.Exchange}
}

func listExchanges(c *call, in *InVHost) ([]api.Exchange, error) {
	exchanges, err := c.hub.Broker.Exchanges(in.VHost)
	var all []api.Exchange
	for _, x := range exchanges {
		owner := api.ByClient
		if d := c.hub.Definitions.Find(spec.Place{Kind: api.Exchanges, VHost: in.VHost, Name: x.Name}); d != nil {
			owner = d.Owner
		} else if x.BuiltIn {
			owner = api.ByHub
		}
		all = append(all, api.Exchange{
			Name: x.Name, Type: x.Type, Owner: owner, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
			Delayed: x.Delayed, Alternate: x.Alternate, Bindings: len(x.Bindings),
		})
	}
	return all, err
}

// boundName spells a binding's end, at which amq.topic is an exchange like any other.
func boundName(d message.Destination) string {
	if d.IsQueue() {
		return d.String()
	}
	return "/exchange/" + d.Exchange
}

func (c *call) bindings(vhost string) ([]api.Binding, error) {
	exchanges, err := c.hub.Broker.Exchanges(vhost)
	all := []api.Binding{}
	for _, x := range exchanges {
		for _, b := range x.Bindings {
			shown := api.Binding{Exchange: x.Name, To: boundName(b.To), Key: b.Key, Selector: b.Selector, Configured: b.Configured}
			if len(b.Arguments) > 0 {
				if shown.Arguments, err = b.Arguments.MarshalJSON(); err != nil {
					return nil, err
				}
			}
			all = append(all, shown)
		}
	}
	return all, err
}

func (c *call) bindingSpec(in *bindingInput) (spec broker.BindingSpec, to message.Destination, err error) {
	spec = broker.BindingSpec{Exchange: strings.TrimPrefix(in.Body.Exchange, "/exchange/"), Key: in.Body.Key}
	if to, err = c.hub.Resolve(in.VHost, in.Body.To); err != nil {
		return spec, to, invalid("to", err)
	}
	if spec.To, spec.ToExchange = to.Key, !to.IsQueue(); spec.ToExchange {
		if spec.To = to.Exchange; to.Key != "" {
			return spec, to, invalid("to", errors.New("a binding cannot change the routing key; write /queue/NAME or /exchange/NAME"))
		}
	}
	arguments, err := config.ParseValue(in.Body.Arguments)
	if err != nil || !arguments.IsMapping() {
		return spec, to, invalid("arguments", errors.New("must be an object of names and values"))
	}
	var typed struct {
		Arguments message.Properties `yaml:"arguments"`
	}
	arguments.Rewritten(func(v config.Value) string { return config.Escape(v.Text) }).Under("arguments").Decode(&typed)
	spec.Arguments = typed.Arguments
	return spec, to, nil
}

func (s *Server) bind(c *call, in *bindingInput) error {
	spec, to, err := c.bindingSpec(in)
	if err == nil {
		err = c.durably(in.VHost, func(session *broker.Session) error { return session.Bind(spec) })
	}
	if err == nil {
		s.record(c, "bind", in.VHost, "/exchange/"+spec.Exchange, "to "+boundName(to)+" with key "+spec.Key)
	}
	return err
}

func (s *Server) unbind(c *call, in *bindingInput) error {
	spec, to, err := c.bindingSpec(in)
	if err != nil {
		return err
	}
	exchanges, err := c.hub.Broker.Exchanges(in.VHost)
	if err != nil {
		return err
	}
	err = Refuse(http.StatusNotFound, "exchange %q has no binding to %s with that key and those arguments", spec.Exchange, boundName(to))
	for _, x := range exchanges {
		for _, b := range x.Bindings {
			if x.Name != spec.Exchange || b.To != to || b.Key != spec.Key || !sameInJSON(b.Arguments, spec.Arguments) {
				continue
			}
			if b.Configured {
				err = Refuse(http.StatusConflict, "that binding is among the settings of exchange %q; change those", x.Name)
				continue
			}
			// JSON has lost the types that a client gave its arguments.
			spec.Arguments = b.Arguments
			if err = c.durably(in.VHost, func(session *broker.Session) error { return session.Unbind(spec) }); err == nil {
				s.record(c, "unbind", in.VHost, "/exchange/"+spec.Exchange, "to "+boundName(to)+" with key "+spec.Key)
			}
			return err
		}
	}
	return err
}

func sameInJSON(a, b message.Properties) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(p message.Property) bool {
		other, found := b.Get(p.Name)
		one, _ := json.Marshal(p.Value) // a value that has no JSON matches nothing but another such
		two, _ := json.Marshal(other)
		return !found || !bytes.Equal(one, two)
	})
}

func (s *Server) subscribe(c *call, in *subscriptionInput) (err error) {
	options := broker.SubscribeOptions{Name: in.Name, Durable: true}
	if options.Source, err = c.hub.Resolve(in.VHost, in.Body.Topic); err != nil {
		return invalid("topic", err)
	}
	if options.Source.IsQueue() {
		return invalid("topic", errors.New("write /topic/NAME or /exchange/NAME/KEY"))
	}
	detail := options.Source.String()
	if in.Body.Selector != "" {
		if options.Selector, err = selector.Parse(in.Body.Selector); err != nil {
			return invalid("selector", err)
		}
		detail += " where " + in.Body.Selector
	}
	if err = c.durably(in.VHost, func(session *broker.Session) error { return session.DeclareSubscription(options) }); err == nil {
		s.record(c, "subscribe", in.VHost, "/subscription/"+in.Name, detail)
	}
	return err
}
