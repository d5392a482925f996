// Package amqp is the bridge to RabbitMQ and other brokers of AMQP 0-9-1. It is not API.
package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/endpoint"
)

const frameSize = 128 << 10

func schemes() []string { return []string{"amqp", "amqps"} }

// A socket is a connection, which the flows of a named connection share.
type socket struct {
	*amqp.Connection
	wire *bridges.Socket
	// blocked is the broker's reason for reading nothing from a publisher.
	blocked atomic.Pointer[string]
	ended   chan struct{}
}

// login returns the user and the SASL mechanisms to offer: EXTERNAL too if there is a client certificate and no
// password. The default is guest, as in RabbitMQ's own URLs.
func login(t *endpoint.Target) (user string, mechanisms []amqp.Authentication) {
	user, password := t.User, t.Password
	if user == "" && password == "" {
		user, password = "guest", "guest"
	}
	if t.Password == "" && len(t.TLS.Certificates) > 0 {
		mechanisms = append(mechanisms, new(amqp.ExternalAuth))
	}
	return user, append(mechanisms, &amqp.PlainAuth{Username: user, Password: password})
}

func defaultPort(t *endpoint.Target) string {
	if t.URL.Scheme == "amqps" {
		return "5671"
	}
	return "5672"
}

func dial(ctx context.Context, t *endpoint.Target, name string) (*socket, error) {
	wire, err := bridges.Dial(ctx, t, defaultPort(t), t.URL.Scheme == "amqps")
	if err != nil {
		return nil, err
	}
	defer wire.AbortOnCancel(ctx)()
	beat := bridges.Heartbeat(t)
	wire.SetReadTimeout(3 * beat)
	_, mechanisms := login(t)
	conn, err := amqp.Open(wire, amqp.Config{
		SASL: mechanisms, Vhost: cmp.Or(strings.TrimPrefix(t.URL.Path, "/"), "/"), Heartbeat: 2 * beat, FrameSize: frameSize, Locale: "en_US",
		Properties: amqp.Table{"product": "Sluice", "connection_name": name},
	})
	if err != nil {
		wire.Abort(err)
		return nil, fmt.Errorf("logging in: %w", explain(err, wire))
	}
	s := &socket{Connection: conn, wire: wire, ended: make(chan struct{})}
	blockings := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	go func() {
		defer close(s.ended)
		for b := range blockings {
			s.blocked.Store(nil)
			if b.Active {
				s.blocked.Store(&b.Reason)
			}
		}
	}()
	return s, nil
}

func (s *socket) Broken() bool { return s.IsClosed() || s.wire.Err() != nil }

func (s *socket) Close() error {
	err := s.wire.WithTimeout(bridges.CloseTimeout, s.Connection.Close)
	s.wire.Abort(amqp.ErrClosed)
	<-s.ended
	return err
}

// A channel is one flow's share of a socket.
type channel struct {
	*amqp.Channel
	socket  *socket
	release func()
	closes  chan *amqp.Error
}

// open returns a channel on which prepare has run. Publishers and consumers do
// not share a socket, since a broker short of memory stops reading the former.
func open(ctx context.Context, t *endpoint.Target, purpose, flow string, prepare func(*channel) error) (*channel, error) {
	name := "sluice flow " + flow
	if t.Pool != nil {
		name = "sluice " + purpose
	}
	s, release, err := endpoint.Share(ctx, t, purpose, func() (*socket, error) { return dial(ctx, t, name) })
	if err != nil {
		return nil, err
	}
	c := &channel{socket: s, release: release}
	defer s.wire.AbortOnCancel(ctx)()
	err = s.wire.WithTimeout(t.Timeout, func() error {
		if err := c.reopen(); err != nil {
			return err
		}
		return prepare(c)
	})
	if err != nil {
		err = explain(err, s.wire)
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// reopen replaces a channel that the broker has closed.
func (c *channel) reopen() (err error) {
	c.Channel, err = c.socket.Channel()
	if err == nil {
		c.closes = c.NotifyClose(make(chan *amqp.Error, 1))
	}
	return err
}

func (c *channel) Close() error {
	defer c.release()
	if c.Channel == nil {
		return nil
	}
	return c.socket.wire.WithTimeout(bridges.CloseTimeout, c.Channel.Close)
}

// cause returns why the channel was closed. Only the first call has the broker's reason.
func (c *channel) cause() error {
	if err := <-c.closes; err != nil {
		return explain(err, c.socket.wire)
	}
	return amqp.ErrClosed
}

// A refusal is the broker's own code and words.
type refusal struct {
	code int
	text string
}

func refusalOf(code int, text string) error {
	return bridges.WithCode(refusal{code, text}, strconv.Itoa(code))
}

func (r refusal) Error() string { return fmt.Sprintf("%d %s", r.code, r.text) }

// explain returns the broker's refusal, or else the socket's error, which says more than the library's.
func explain(err error, wire *bridges.Socket) error {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Server {
		return refusalOf(e.Code, e.Reason)
	} else if ok && (e == amqp.ErrCredentials || e == amqp.ErrVhost) {
		return bridges.WithCode(err, strconv.Itoa(e.Code))
	} else if ok {
		return cmp.Or(wire.Err(), err)
	}
	return err
}

func codeOf(err error) int {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e.Server {
		return e.Code
	}
	r, _ := errors.AsType[refusal](err)
	return r.code
}
