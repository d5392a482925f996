package amqp10

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	amqp "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/bridges"
)

// A definition is what the flow's own durable subscription was made with.
type definition struct {
	Address
	Selector, ClientID string
}

// durable describes the subscription that a flow keeps to a topic if it names none.
func (f *From) durable(env acquisition.Env) *bridges.Durable {
	if f.Subscription != "" || !f.isTopic() {
		return nil
	}
	d := &bridges.Durable{Unsubscribe: func(ctx context.Context, name, former string) (refused, err error) {
		var old definition
		if err := json.Unmarshal([]byte(former), &old); err != nil {
			return err, nil
		}
		s, err := open(ctx, env.Target, "consumers", cmp.Or(old.ClientID, name), func(on *session) error {
			receiver, err := on.NewReceiver(ctx, old.Destination, old.options(on.socket, old.Selector, name))
			if err == nil {
				err = receiver.Close(ctx) // which deletes the subscription
			}
			if _, isRefusal := errors.AsType[*amqp.Error](err); isRefusal {
				refused, err = explain(err), nil
			}
			return err
		})
		if err == nil {
			_ = s.Close()
		}
		return refused, err
	}}
	if f.Durable == nil || *f.Durable {
		text, _ := json.Marshal(definition{f.Address, f.Selector, f.ClientID}) // it has only text
		d.Definition = string(text)
	}
	return d
}
