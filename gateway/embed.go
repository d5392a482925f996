package gateway

import (
	"context"
	"fmt"
	"net"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/protocols/native"
)

// Connect returns a client of the hub that uses no socket. With no options.User it
// has every right, and its messages have the sender "embedded"; with one, it logs
// in as any client does. It ends with the hub. options may be nil.
func (h *Hub) Connect(ctx context.Context, options *client.Options) (*client.Client, error) {
	var o client.Options
	if options != nil {
		o = *options
	}
	o.Failover, o.Dial = nil, h.dialInProcess
	return client.Dial(ctx, "sluice://embedded", &o)
}

func (h *Hub) dialInProcess(context.Context, string) (net.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, fmt.Errorf("the hub is %w", client.ErrClosed)
	}
	near, far := net.Pipe()
	server := &native.Server{Env: h.listenerEnv()}
	server.DefaultUser = access.System("embedded")
	h.connections.Go(func() { server.ServeConn(h.serving, localPipe{far}) })
	return near, nil
}

// A localPipe counts as a connection from this machine.
type localPipe struct{ net.Conn }

func (localPipe) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
