package stomp

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/policy"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// A script is a client that says all it has to say, and keeps the answers.
type script struct {
	net.Conn
	says    io.Reader
	answers []byte
}

func (s *script) Read(b []byte) (int, error) { return s.says.Read(b) }

func (s *script) Write(b []byte) (int, error) {
	s.answers = append(s.answers, b...)
	return len(b), nil
}

// FuzzSession checks that whatever a client says after logging in, the answers
// are whole frames with nothing after an ERROR, and the hub serves the next client.
func FuzzSession(f *testing.F) {
	for _, seed := range []string{
		"SUBSCRIBE id:1 destination:q ack:client prefetch-count:1|SEND destination:q JMSXGroupID:g priority:9 receipt:1|NACK id:3 requeue:false",
		"BEGIN transaction:t|SEND destination:/queue/a,/topic/b transaction:t expiration:0|COMMIT transaction:t receipt:1|ABORT transaction:t",
		"SUBSCRIBE id:1 destination:/topic/a.> activemq.subscriptionName:n selector:a>1|SEND destination:/topic/a.b a:2|UNSUBSCRIBE id:1 activemq.subscriptionName:n",
		"SUBSCRIBE id:1 destination:/exchange/amq.fanout/k durable:true auto-delete:false no-local:true|SEND destination:/exchange/amq.fanout dedup-key:k",
		"SEND destination:q reply-to:/temp-queue/r x-delay:1 persistent:false|SUBSCRIBE id:1 destination:/temp-queue/r|SEND destination:/temp-queue/r",
		"SEND destination:q AMQ_SCHEDULED_REPEAT:2 AMQ_SCHEDULED_PERIOD:1|SUBSCRIBE id:1 destination:/amq/queue/q browser:true|ACK id:1|DISCONNECT receipt:1",
	} {
		f.Add(strings.NewReplacer(" ", "\n", "|", "\n\n\x00").Replace(seed+"|"), uint8(wire.V12))
	}
	f.Fuzz(func(t *testing.T, stream string, pick uint8) {
		r, version := newRig(t, policy.Config{}), wire.Version(pick%3)
		r.piped = true
		near, far := r.sockets()
		defer near.Close()
		client := &script{Conn: far, says: strings.NewReader("CONNECT\nclient-id:c\naccept-version:" + version.String() + "\n\n\x00" + stream)}
		r.server.ServeConn(r.ctx, client)

		decoder, failed := wire.Decoder{Version: version, MaxBody: 1 << 30}, false
		for rest := client.answers; string(rest) != "\n" && len(rest) > 0; {
			var frame wire.Frame
			n, err := decoder.Decode(rest, &frame)
			if err != nil || frame.Command == "" || failed {
				t.Fatalf("%v at %q", err, rest)
			}
			rest, failed = rest[n:], frame.Command == wire.Error
		}
		r.connect("client-id:c").send("/topic/next", "served")
	})
}
