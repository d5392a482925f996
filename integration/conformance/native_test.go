package conformance

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestNative(t *testing.T) { run(t, listener[*nativeClient]{dial: dialNative}) }

var _, _ = transactor(new(nativeClient)), crasher(new(nativeClient))

type nativeClient struct {
	t            *testing.T
	ctx          context.Context
	socket       net.Conn
	client       *client.Client
	subscription *client.Subscription
	tx           *client.Tx
}

func dialNative(t *testing.T, hub *hubtest.Hub) *nativeClient {
	ctx, cancel := context.WithTimeout(t.Context(), hubtest.Patience)
	t.Cleanup(cancel)
	socket, err := net.Dial("tcp", hub.Addr("native"))
	hubtest.Must(t, err)
	c, err := client.Dial(ctx, "sluice://"+hub.Addr("native"), &client.Options{
		User: user, Password: password, NoReconnect: true,
		Dial: func(context.Context, string) (net.Conn, error) { return socket, nil },
	})
	hubtest.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return &nativeClient{t: t, ctx: ctx, socket: socket, client: c}
}

func (c *nativeClient) verdict(err error) error {
	if !errors.Is(err, client.ErrFull) && !errors.Is(err, client.ErrForbidden) && !errors.Is(err, client.ErrInvalid) {
		hubtest.Must(c.t, err)
	}
	return err
}

func (c *nativeClient) send(queue string, m *message.Message) error {
	if c.tx != nil {
		return c.verdict(c.tx.Send(c.ctx, queue, m))
	}
	return c.verdict(c.client.Send(c.ctx, queue, m))
}

func (c *nativeClient) subscribe(queue string) (err error) {
	c.subscription, err = c.client.Subscribe(c.ctx, queue, nil)
	return c.verdict(err)
}

func (c *nativeClient) next() delivery {
	d, err := c.subscription.Next(c.ctx)
	hubtest.Must(c.t, err)
	return delivery{
		Message: &d.Message, redelivered: d.Redelivered,
		settle: func(how outcome) error {
			switch {
			case how == requeue:
				return d.Requeue()
			case how == reject:
				return d.Reject("")
			case c.tx != nil:
				return c.tx.Ack(d)
			}
			return d.Ack()
		},
		sendOn: func(queue string) error { return c.send(queue, &d.Message) },
	}
}

func (c *nativeClient) crash() { _ = c.socket.Close() }

func (c *nativeClient) begin() {
	var err error
	c.tx, err = c.client.Begin(c.ctx)
	hubtest.Must(c.t, err)
}

func (c *nativeClient) commit() error { return c.verdict(c.tx.Commit(c.ctx)) }

func (c *nativeClient) rollback() {
	c.tx.Rollback()
	hubtest.Must(c.t, c.client.Flush(c.ctx))
}
