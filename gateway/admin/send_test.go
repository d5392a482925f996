package admin

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/message"
)

// A loopbackPipe lets the guest log in.
type loopbackPipe struct{ net.Conn }

func (loopbackPipe) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

func TestABodyMayPauseForFiveMinutesAtATime(t *testing.T) {
	for _, c := range []struct {
		pause  time.Duration
		answer string
		queued int
	}{
		{5*time.Minute - time.Millisecond, `"routed":`, 1},
		{5*time.Minute + time.Millisecond, "did not arrive whole", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			hub := brokertest.New(t, broker.Config{})
			s := New(hub.Users, new(sync.Mutex), "test", slog.New(slog.DiscardHandler))
			defer s.Shutdown(t.Context())
			s.Publish(&Hub{Broker: hub.Broker})
			near, far := net.Pipe()
			s.Accept(loopbackPipe{far})
			var sending sync.WaitGroup
			sending.Go(func() {
				_, err := fmt.Fprint(near, "POST /api/v1/messages?destination=/queue/jobs HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n",
					"Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: 3\r\n\r\n")
				for n := 0; n < 3 && err == nil; n++ {
					time.Sleep(c.pause)
					_, err = fmt.Fprint(near, n)
				}
			})
			answer, err := io.ReadAll(near)
			sending.Wait()
			if queued := hub.Destination(message.Queue("jobs")).Ready; err != nil || queued != c.queued || !strings.Contains(string(answer), c.answer) {
				t.Errorf("after pauses of %v, %d are queued, and the answer is %q, %v", c.pause, queued, answer, err)
			}
		})
	}
}
