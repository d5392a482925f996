package relay_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	netsmtp "net/smtp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/amqp"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
	"github.com/sluicemq/sluice/protocols/smtp"
	"github.com/sluicemq/sluice/protocols/stomp"
)

// A candidate is a node that serves once its channel is closed.
type candidate chan struct{}

func (candidate) Name() string { return "only" }

func (c candidate) Serving(string) (string, <-chan struct{}) {
	select {
	case <-c:
		return c.Name(), nil
	default:
		return "", c
	}
}

func (candidate) Dial(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("there is no other node")
}

// A loopbackPipe lets the guest log in.
type loopbackPipe struct{ net.Conn }

func (loopbackPipe) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

func TestAClientWaitsTenSecondsForAnElection(t *testing.T) {
	const limit = 10 * time.Second
	for protocol, c := range map[string]struct {
		connect func(*testing.T, net.Conn) error
		refusal string
	}{
		"amqp": {connectAMQP, "(320)"}, "stomp": {connectSTOMP, "ERROR"}, "native": {connectNative, "not available"}, "smtp": {sendMail, "451"},
	} {
		for _, election := range []time.Duration{limit - time.Millisecond, limit + time.Millisecond} {
			t.Run(protocol+" for "+election.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					hub, log, node := brokertest.New(t, policy.Config{}), slog.New(slog.DiscardHandler), make(candidate)
					serve := map[string]func(context.Context, net.Conn){
						"amqp":   (&amqp.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: log, Cluster: node}}).ServeConn,
						"stomp":  (&stomp.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: log, Cluster: node}}).ServeConn,
						"native": (&native.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: log, Cluster: node}}).ServeConn,
						"smtp": (&smtp.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: log, Cluster: node},
							Mailboxes: map[string]smtp.Mailbox{"jobs@*": {To: jobs, Emit: "raw"}}}).ServeConn,
					}[protocol]
					near, far := net.Pipe()
					served := make(chan struct{})
					go func() { serve(t.Context(), loopbackPipe{far}); close(served) }()
					defer func() { near.Close(); <-served }()
					defer time.AfterFunc(election, func() { close(node) }).Stop()

					start := time.Now()
					err := c.connect(t, near)
					switch waited := time.Since(start); {
					case election < limit && err != nil:
						t.Errorf("refused after %v: %v", waited, err)
					case election > limit && (err == nil || waited != limit || !strings.Contains(err.Error(), c.refusal) || !strings.Contains(err.Error(), "electing")):
						t.Errorf("after %v: %v", waited, err)
					}
				})
			})
		}
	}
}

func connectAMQP(_ *testing.T, conn net.Conn) error {
	_, err := amqp091.Open(conn, amqp091.Config{Vhost: "/", SASL: []amqp091.Authentication{&amqp091.PlainAuth{Username: "guest", Password: "guest"}}})
	return err
}

func connectSTOMP(_ *testing.T, conn net.Conn) error {
	must(io.WriteString(conn, "CONNECT\naccept-version:1.2\n\n\x00"))
	frame, err := bufio.NewReader(conn).ReadString(0)
	if err == nil && !strings.HasPrefix(frame, "CONNECTED\n") {
		return errors.New(frame)
	}
	return err
}

func connectNative(t *testing.T, conn net.Conn) error {
	c, err := client.Dial(t.Context(), "sluice://hub", &client.Options{
		NoReconnect: true, Dial: func(context.Context, string) (net.Conn, error) { return conn, nil },
	})
	if err == nil {
		t.Cleanup(func() { c.Close() })
	}
	return err
}

func sendMail(_ *testing.T, conn net.Conn) error {
	c := must(netsmtp.NewClient(conn, "hub"))
	check(errors.Join(c.Mail("a@example.org"), c.Rcpt("jobs@example.org")))
	text := must(c.Data())
	must(io.WriteString(text, "Subject: one\r\n\r\n"))
	return text.Close()
}
