package gateway

import (
	"net"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/protocols/native"
)

// connectFlow serves a flow that joins two of the hub's virtual hosts. It is a client like
// any other, so it is passed on to whichever node serves the virtual host that it asks for.
func (h *Hub) connectFlow(user *access.User) (net.Conn, error) {
	if entered := h.linkedFlows.enter(); !entered {
		return nil, broker.ErrStopping
	}
	server := &native.Server{Env: h.listenerEnv()}
	server.DefaultUser = user
	flowSide, hubSide := net.Pipe()
	go func() {
		defer h.linkedFlows.leave()
		server.ServeConn(h.serving, hubSide)
	}()
	return flowSide, nil
}
