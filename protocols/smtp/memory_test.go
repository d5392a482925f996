package smtp

import (
	"io"
	"log/slog"
	netsmtp "net/smtp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/protocols/internal/conntest"
	"github.com/sluicemq/sluice/protocols/listener"
)

func TestALargeMailWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &client{t: t, hub: brokertest.New(t, policy.Config{})}
		release := c.hub.FillMemory()
		env := listener.Env{Broker: c.hub.Broker, Users: c.hub.Users, Log: slog.New(slog.DiscardHandler)}
		near, far := conntest.Pipe()
		go (&Server{Env: env, Mailboxes: map[string]Mailbox{"*@*": {To: archive, Emit: "raw"}}}).ServeConn(t.Context(), far)
		sender, err := netsmtp.NewClient(near, "localhost")
		c.must(err)
		defer sender.Close()
		c.must(sender.Mail("a@example.org"))
		c.must(sender.Rcpt("b@example.org"))
		data, err := sender.Data()
		c.must(err)
		stored := make(chan error)
		go func() {
			_, _ = io.WriteString(data, letter+strings.Repeat("a line of text\r\n", 64<<10)) // Close has the error too
			stored <- data.Close()
		}()
		if !c.hub.SendersWait() {
			t.Error("the sender does not wait")
		}
		release()
		c.must(<-stored)
		c.holds(archive, 1)
	})
}
