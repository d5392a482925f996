package gateway

import (
	"context"
	"net"
	"net/http"

	"github.com/sluicemq/sluice/protocols/amqp"
	"github.com/sluicemq/sluice/protocols/native"
	"github.com/sluicemq/sluice/protocols/relay"
	"github.com/sluicemq/sluice/protocols/smtp"
	"github.com/sluicemq/sluice/protocols/stomp"
)

// protocolSettings are the top-level keys that belong to one protocol each.
type protocolSettings struct {
	Stomp stomp.Settings `yaml:"stomp" see:"stomp" doc:"How STOMP is spoken."`
	AMQP  amqp.Settings  `yaml:"amqp" see:"amqp" doc:"How AMQP 0-9-1 is spoken."`

	SMTP      smtp.Settings           `yaml:"smtp" see:"smtp" doc:"How the SMTP listener treats its clients."`
	Mailboxes map[string]smtp.Mailbox `yaml:"mailboxes" see:"A mailbox" doc:"Whose mail the SMTP listener takes, by a pattern for the address in which * is any text, such as orders@*."`
}

type connServer interface {
	ServeConn(ctx context.Context, conn net.Conn)
	relay.Resumer
}

// servers are made anew on each reload. A connection keeps the one it began with.
type servers struct {
	byProtocol map[string]connServer
	resumers   map[string]relay.Resumer
	webSocket  http.Handler
}

func (h *Hub) newServers(c *Config) *servers {
	stompServer := &stomp.Server{Broker: h.broker, Users: h.users, Log: h.log, Cluster: h.peers, Settings: c.settings.Stomp, WasHost: h.wasHost}
	all := &servers{webSocket: stompServer, resumers: map[string]relay.Resumer{}, byProtocol: map[string]connServer{
		"stomp":  stompServer,
		"amqp":   &amqp.Server{Broker: h.broker, Users: h.users, Log: h.log, Cluster: h.peers, Settings: c.settings.AMQP, Version: Version()},
		"smtp":   &smtp.Server{Broker: h.broker, Users: h.users, Log: h.log, Cluster: h.peers, Settings: c.settings.SMTP, Mailboxes: c.settings.Mailboxes},
		"native": &native.Server{Broker: h.broker, Users: h.users, Log: h.log, Cluster: h.peers},
	}}
	for protocol, server := range all.byProtocol {
		all.resumers[protocol] = server
	}
	return all
}
