package native_test

import (
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	wire "github.com/sluicemq/sluice/internal/wire/native"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
)

func TestALargeMessageWaitsForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := brokertest.New(t, policy.Config{})
		release := hub.FillMemory()
		server := &native.Server{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: slog.New(slog.DiscardHandler), DefaultUser: access.System("test")}}
		near, far := net.Pipe()
		defer near.Close()
		go server.ServeConn(t.Context(), far)
		go func() { _, _ = io.Copy(io.Discard, near) }()
		go func() {
			_, _ = near.Write(session(wire.Frame{Type: wire.Send, Message: slices.Concat(job, make([]byte, 1<<20))}))
		}()
		if !hub.SendersWait() {
			t.Fatal("the sender does not wait")
		}
		release()
		if got := len(hub.Receive(message.Queue("jobs"), 1)[0].Body); got != 1<<20 {
			t.Errorf("the body has %d bytes", got)
		}
	})
}
