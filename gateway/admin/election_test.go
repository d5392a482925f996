package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
)

// A soleNode is a node that serves once its channel is closed.
type soleNode chan struct{}

func (soleNode) Name() string                  { return "only" }
func (c soleNode) Nodes() []string             { return []string{c.Name()} }
func (soleNode) Handle(string, func(net.Conn)) {}

func (c soleNode) Serving(string) (string, <-chan struct{}) {
	select {
	case <-c:
		return c.Name(), nil
	default:
		return "", c
	}
}

func (soleNode) Dial(context.Context, string, string) (net.Conn, error) {
	return nil, errors.New("there is no other node")
}

func TestARequestWaitsTenSecondsForAnElection(t *testing.T) {
	const limit = 10 * time.Second
	for _, c := range []struct {
		election       time.Duration
		status, detail string
	}{
		{limit - time.Millisecond, "HTTP/1.1 20", `"routed":`},
		{limit + time.Millisecond, "HTTP/1.1 503", "electing"},
	} {
		synctest.Test(t, func(t *testing.T) {
			hub, node := brokertest.New(t, broker.Config{}), make(soleNode)
			s := New(hub.Users, new(sync.Mutex), "test", slog.New(slog.DiscardHandler))
			defer s.Shutdown(t.Context())
			s.Join(node)
			s.Publish(&Hub{Broker: hub.Broker})
			defer time.AfterFunc(c.election, func() { close(node) }).Stop()
			near, far := net.Pipe()
			s.Accept(loopbackPipe{far})
			start := time.Now()
			fmt.Fprint(near, "POST /api/v1/messages?destination=/queue/jobs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n",
				"Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: 0\r\n\r\n")
			answer, err := io.ReadAll(near)
			if waited := time.Since(start); err != nil || waited < min(c.election, limit) || !strings.HasPrefix(string(answer), c.status) || !strings.Contains(string(answer), c.detail) {
				t.Errorf("with an election of %v, the answer after %v is %q, %v", c.election, waited, answer, err)
			}
		})
	}
}
