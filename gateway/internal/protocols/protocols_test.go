package protocols

import (
	"io"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/listen"
	"github.com/sluicemq/sluice/protocols/listener"
	"github.com/sluicemq/sluice/protocols/native"
)

func TestEachKeyUnderListenHasItsOwnRow(t *testing.T) {
	var section Listen
	keys := reflect.ValueOf(&section).Elem()
	for i := range keys.NumField() {
		keys.Field(i).Set(reflect.ValueOf([]listen.Settings{{Address: keys.Type().Field(i).Tag.Get("yaml")}}))
	}
	for _, p := range All() {
		if key := p.Listeners(&section)[0].Address; key != p.Name {
			t.Errorf("the row %s reads listen.%s", p.Name, key)
		}
	}
	if len(All()) != keys.NumField() {
		t.Errorf("there are %d rows for %d keys", len(All()), keys.NumField())
	}
}

func TestAClientOnTheNativePortIsToldItsOwn(t *testing.T) {
	hub := brokertest.New(t, policy.Config{})
	servers := NewServers(Options{Env: listener.Env{Broker: hub.Broker, Users: hub.Users, Log: slog.New(slog.DiscardHandler)}})
	for first, want := range map[string]string{
		"AMQP\x00\x00\x09\x01": "speaks AMQP; its port is listen.amqp",
		"CONNECT\n":            "speaks STOMP; its port is listen.stomp",
		"GET / HTTP/1.1\r\n":   "speaks HTTP; its port is listen.http",
		"EHLO":                 "began with",
	} {
		near, far := net.Pipe()
		answer := make(chan []byte)
		go func() {
			_, _ = io.WriteString(near, first)
			got := make([]byte, 1024)
			n, _ := near.Read(got)
			near.Close()
			answer <- got[:n]
		}()
		servers.Server(native.Name).ServeConn(t.Context(), far)
		if got := string(<-answer); !strings.Contains(got, want) {
			t.Errorf("%q is answered %q, want %q", first, got, want)
		}
	}
}
