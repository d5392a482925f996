package amqp

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/protocols/amqp/internal/wire"
)

func TestTheHubIntroducesItself(t *testing.T) {
	r := newRig(t, policy.Config{})
	r.server.Version = "v1.2.3-rc1"
	conn := r.clientWith(amqp.Config{SASL: []amqp.Authentication{&amqp.AMQPlainAuth{Username: "guest", Password: "guest"}}}).conn
	capabilities, _ := conn.Properties["capabilities"].(amqp.Table)
	if conn.Properties["product"] != "Sluice" || conn.Properties["version"] != "1.2.3" || capabilities["publisher_confirms"] != true || conn.Config.ChannelMax != 2047 {
		t.Errorf("got %v and %+v", conn.Properties, conn.Config)
	}
}

func TestRightsHoldAndChangeOnLiveConnections(t *testing.T) {
	config := policy.Config{Hosts: map[string]policy.HostConfig{"other": {}}}
	r := newRig(t, config)
	mine := []string{"/queue/shop.*"}
	grant := func(users map[string]access.Account) {
		must(t, r.Users.Replace(access.Config{Guest: true, Users: users}))
		must(t, r.Configure(config))
	}
	shop := func(rights access.Rights) map[string]access.Account {
		return map[string]access.Account{"shop": {Password: "secret", Grants: access.Grants{Rights: rights}}}
	}
	grant(shop(access.Rights{Read: mine, Write: mine, Create: mine}))
	admin, c := r.client(), r.clientWith(as("shop", "secret"))
	admin.declare("payroll", nil)
	admin.exchange("x", "fanout", nil)
	c.declare("shop.orders", nil)
	c.refuses(403, "no create right", func(c *client) { _, _ = c.QueueDeclare("new", true, false, false, false, nil) })
	c.refuses(403, "no create right", func(c *client) { _, _ = c.QueueDelete("payroll", false, false, false) })
	c.refuses(403, "no create right", func(c *client) { _ = c.ExchangeDelete("x", false, false) })
	c.refuses(403, "no read right", func(c *client) { _, _, _ = c.Get("payroll", true) })
	c.refuses(403, "no read right", func(c *client) { _, _ = c.QueuePurge("payroll", false) })
	c.refuses(403, "no read right", func(c *client) { _ = c.QueueBind("shop.orders", "", "x", false, nil) })
	c.refuses(403, "no write right", func(c *client) { c.send("payroll", "raise") })
	c.refuses(403, "no write right", func(c *client) { c.publish("x", "", text("")) })
	c.refuses(403, "no write right", func(c *client) {
		_, _ = c.QueueDeclare("shop.sly", true, false, false, false, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "payroll"})
	})
	admin.drains("payroll")

	elsewhere := as("shop", "secret")
	elsewhere.Vhost = "other"
	_, err := r.open(elsewhere)
	wantRefusal(t, err, 530, "no rights in vhost")
	r.clientWith(amqp.Config{Vhost: "other"}).refuses(404, "vhost 'other'", func(c *client) { _, _, _ = c.Get("payroll", true) })

	cancels := c.NotifyCancel(make(chan string, 1))
	c.consume("shop.orders", nil)
	grant(shop(access.Rights{Write: mine}))
	await(t, cancels)
	grant(nil)
	wantRefusal(t, await(t, c.closed), 320, "deleted")
}

func TestACertificateIsALogin(t *testing.T) {
	r, ca := newRig(t, policy.Config{}), hubtest.NewCA(t)
	must(t, r.Users.Replace(access.Config{Users: map[string]access.Account{"till": {Admin: true}}}))
	dial := func(name string) *peer {
		near, far := r.sockets()
		p := &peer{t: t, frameMax: wire.MaxFrameSize, conn: r.serve(
			tls.Client(near, &tls.Config{RootCAs: ca.Pool(), ServerName: "localhost", Certificates: []tls.Certificate{ca.Client(name).TLS}}),
			tls.Server(far, &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}, ClientCAs: ca.Pool(), ClientAuth: tls.VerifyClientCertIfGiven}))}
		p.greet()
		p.write(startOk("EXTERNAL", ""))
		return p
	}
	dial("till").expect(wire.ConnectionTune)
	dial("stranger").ended(wire.AccessRefused, "EXTERNAL")
}

func TestSettingsThatTheProtocolCannotCarryAreRefused(t *testing.T) {
	must(t, Settings{MaxChannels: 65535, Heartbeat: time.Second}.Validate())
	for key, s := range map[string]Settings{
		"max_channels: ": {MaxChannels: 65536}, "heartbeat: ": {Heartbeat: 1500 * time.Millisecond}, "product: ": {Product: strings.Repeat("x", 256)},
	} {
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), key) {
			t.Errorf("%+v: %v", s, err)
		}
	}
}
