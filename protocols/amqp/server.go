// Package amqp is the AMQP 0-9-1 listener, with RabbitMQ's extensions and reply codes. It
// only translates between frames and core/broker, which decides what they do. It knows
// nothing of accepting, TLS or clusters: package listener runs its connections. It is not API.
package amqp

import (
	"context"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/relay"
)

// Settings are what the hub proposes to clients. A zero field means its default.
type Settings struct {
	MaxChannels int           `yaml:"max_channels" default:"2047" doc:"How many channels a connection may have, up to 65535."`
	Heartbeat   time.Duration `yaml:"heartbeat" default:"60s" doc:"The heartbeat interval proposed to clients, in whole seconds. A client's own choice wins."`
	Product     string        `yaml:"product" default:"Sluice" doc:"The product name that clients are told. Set RabbitMQ for a program that insists on it."`
}

const (
	defaultMaxChannels = 2047
	defaultHeartbeat   = time.Minute
)

// Validate checks that the settings fit the protocol's fields.
func (s Settings) Validate() error {
	switch {
	case s.MaxChannels < 0 || s.MaxChannels > math.MaxUint16:
		return fmt.Errorf("max_channels: must be from 1 to %d", math.MaxUint16)
	case s.Heartbeat < 0 || s.Heartbeat > math.MaxUint16*time.Second || s.Heartbeat%time.Second != 0:
		return fmt.Errorf("heartbeat: must be whole seconds, from 1s to %ds", math.MaxUint16)
	case len(s.Product) > wire.MaxShortString:
		return fmt.Errorf("product: must be at most %d bytes", wire.MaxShortString)
	}
	return nil
}

// A Server serves AMQP connections. Its fields must not change once it does.
type Server struct {
	listener.Env
	Settings Settings
	// Version is the hub's release. Clients are told the three numbers in it.
	Version string
}

// Name is the protocol's key under listen.
const Name = "amqp"

func (s *Server) protocol() listener.Protocol[terms] {
	return listener.Protocol[terms]{
		Name:               Name,
		NewHandler:         func(conn *listener.Conn) listener.Handler[terms] { return &connection{Conn: conn, server: s} },
		CloseReply:         closeOk,
		ClientHangsUpFirst: true,
	}
}

// ServeConn implements listener.Server.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) {
	s.protocol().ServeConn(ctx, s.Env, conn)
}

// Resume implements listener.Server.
func (s *Server) Resume(ctx context.Context, client *relay.Client) error {
	return s.protocol().Resume(ctx, s.Env, client)
}
