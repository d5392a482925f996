package stomp_test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/bridges/bridgetest"
	"github.com/sluicemq/sluice/core/flow"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// The frames are as ActiveMQ 5.17 sends them.
func TestAMessageWhoseBodyActiveMQMayHaveLeftOutStaysThere(t *testing.T) {
	frames := []string{
		"ack:map\nmessage-id:ID\\chost-1-2-3\\c1\\c1\\c1\\c1\n\n",
		"ack:transformed\nmessage-id:ID\\chost-1-2-4\\c1\\c-1\\c1\\c1\ntransformation:jms-map-json\n\n",
		"ack:bytes\nmessage-id:ID\\chost-1-2-3\\c1\\c1\\c1\\c2\ncontent-length:0\n\n",
		"ack:stomp\nmessage-id:ID\\chost-1-2-4\\c1\\c-1\\c1\\c2\n\n",
		"ack:text\nmessage-id:ID\\chost-1-2-3\\c1\\c1\\c1\\c3\n\nhello",
	}
	for setting, want := range map[string][]string{"": {"bytes", "stomp", "text"}, ", bodiless: take": {"map", "transformed", "bytes", "stomp", "text"}} {
		acks := make(chan string, len(frames))
		address := bridgetest.Serve(t, func(socket net.Conn) {
			c := &bridgetest.STOMPConn{Conn: socket}
			for f, err := c.ReadFrame(); err == nil; f, err = c.ReadFrame() {
				if receipt := f.Get("receipt"); receipt != "" {
					c.WriteFrame(wire.Receipt, nil, "receipt-id", receipt)
				}
				switch f.Command {
				case wire.Connect:
					c.WriteFrame(wire.Connected, nil, "version", "1.2", "server", "ActiveMQ/5.17.2")
				case wire.Subscribe:
					for _, frame := range frames {
						_, _ = socket.Write([]byte("MESSAGE\ndestination:/queue/a\n" + frame + "\x00"))
					}
				case wire.Ack:
					acks <- strings.Clone(f.Get("id"))
				}
			}
		})
		in := bridge.StartSource(t, `url: "stomp://%s", destination: /queue/a%s`, address, setting)
		var got []string
		for !slices.Contains(got, "text") {
			got = append(got, <-acks)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with %q it has acknowledged %q", setting, got)
		}
		in.Await("the status to tell", func(s flow.Status) bool { return strings.Contains(s.Error, "with no body") == (setting == "") })
	}
}
