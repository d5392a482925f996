// Package amqp10 is the bridge to brokers of AMQP 1.0: JMS brokers such as Artemis
// and Qpid, Azure Service Bus, and RabbitMQ 4. It is not API.
package amqp10

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	amqp "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/endpoint"
)

func schemes() []string { return []string{"amqp10", "amqp10s"} }

// A socket is a connection, which the flows of a named connection share.
type socket struct {
	*amqp.Conn
	wire *bridges.Socket
}

func defaultPort(t *endpoint.Target) string {
	if t.URL.Scheme == "amqp10s" {
		return "5671"
	}
	return "5672"
}

// dial leaves the library to make up a container id if there is none.
func dial(ctx context.Context, t *endpoint.Target, containerID string) (*socket, error) {
	wire, err := bridges.Dial(ctx, t, defaultPort(t), t.URL.Scheme == "amqp10s")
	if err != nil {
		return nil, err
	}
	defer wire.AbortOnCancel(ctx)()
	beat := bridges.Heartbeat(t)
	wire.SetReadTimeout(3 * beat)
	options := &amqp.ConnOptions{
		ContainerID: containerID, HostName: cmp.Or(strings.TrimPrefix(t.URL.Path, "/"), t.URL.Hostname()),
		IdleTimeout: 2 * beat, SASLType: amqp.SASLTypeAnonymous(), Properties: map[string]any{"product": "Sluice"},
	}
	if t.Password == "" && len(t.TLS.Certificates) > 0 {
		options.SASLType = amqp.SASLTypeExternal("")
	} else if t.User != "" {
		options.SASLType = amqp.SASLTypePlain(t.User, t.Password)
	}
	conn, err := amqp.NewConn(ctx, wire, options)
	if err != nil {
		wire.Abort(err)
		return nil, fmt.Errorf("logging in: %w", explain(err))
	}
	return &socket{Conn: conn, wire: wire}, nil
}

func (s *socket) Broken() bool {
	select {
	case <-s.Done():
		return true
	default:
		return s.wire.Err() != nil
	}
}

func (s *socket) Close() error {
	defer s.wire.Close()
	return s.wire.WithTimeout(bridges.CloseTimeout, s.Conn.Close)
}

func (s *socket) product() string {
	product, _ := s.Properties()["product"].(string)
	return product
}

func (s *socket) isRabbitMQ() bool { return s.product() == "RabbitMQ" }

// A session is one flow's share of a socket.
type session struct {
	*amqp.Session
	socket  *socket
	release func()
}

// open returns a session on which attach has run.
func open(ctx context.Context, t *endpoint.Target, purpose, containerID string, attach func(*session) error) (*session, error) {
	s, release, err := endpoint.Share(ctx, t, purpose+" "+containerID, func() (*socket, error) { return dial(ctx, t, containerID) })
	if err != nil {
		return nil, err
	}
	opened := &session{socket: s, release: release}
	err = s.wire.WithTimeout(t.Timeout, func() (err error) {
		opened.Session, err = s.NewSession(ctx, nil)
		if err != nil {
			return err
		}
		return attach(opened)
	})
	if err != nil {
		_ = opened.Close()
		return nil, explain(err)
	}
	return opened, nil
}

// Close ends the session without closing its link, which would delete a durable
// subscription.
func (s *session) Close() error {
	defer s.release()
	if s.Session == nil {
		return nil
	}
	return s.socket.wire.WithTimeout(bridges.CloseTimeout, func() error { return s.Session.Close(context.Background()) })
}

func probe(ctx context.Context, t *endpoint.Target) error {
	s, err := dial(ctx, t, "")
	if err == nil {
		_ = s.Close()
	}
	return err
}

// A refusal is the broker's own condition and words.
type refusal struct {
	condition amqp.ErrCond
	text      string
}

func (r refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %.500s", r.condition, r.text), ": ")
}

// explain replaces the library's error text, which dumps a struct, with the broker's condition and description.
func explain(err error) error {
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		return bridges.WithCode(refusal{e.Condition, e.Description}, fmt.Sprintf("%.80s", e.Condition))
	}
	return err
}
