package gateway

import (
	"context"
	"net"
	"net/http"

	"github.com/sluicemq/sluice/protocols/amqp"
	"github.com/sluicemq/sluice/protocols/stomp"
)

// protocolSettings are the top-level keys that belong to one protocol each.
type protocolSettings struct {
	Stomp stomp.Settings `yaml:"stomp" see:"stomp" doc:"How STOMP is spoken."`
	AMQP  amqp.Settings  `yaml:"amqp" see:"amqp" doc:"How AMQP 0-9-1 is spoken."`
}

type connServer interface {
	ServeConn(ctx context.Context, conn net.Conn)
}

// servers are made anew on each reload. A connection keeps the one it began with.
type servers struct {
	byProtocol map[string]connServer
	webSocket  http.Handler
}

func (h *Hub) newServers(c *Config) *servers {
	stompServer := &stomp.Server{Broker: h.broker, Users: h.users, Log: h.log, Settings: c.settings.Stomp}
	return &servers{webSocket: stompServer, byProtocol: map[string]connServer{
		"stomp": stompServer,
		"amqp":  &amqp.Server{Broker: h.broker, Users: h.users, Log: h.log, Settings: c.settings.AMQP, Version: Version()},
	}}
}
