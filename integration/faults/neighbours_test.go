package faults

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A gatedConn stops reading while its gate is held.
type gatedConn struct {
	net.Conn
	gate *sync.Mutex
}

func (c gatedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.gate.Lock()
	defer c.gate.Unlock()
	return n, err
}

func TestConsumersThatStopReadingHoldUpNobody(t *testing.T) {
	t.Parallel()
	const size = 256 << 10
	count := 1024
	if raceDetector() {
		count = 192
	}
	hub := hubtest.Start(t, "limits: {memory: 4MiB}")
	stalled := login(t, hub)
	stalled.subscribe("/queue/work", "receipt:r\n")
	hubtest.Contains(t, stalled.next(), "RECEIPT")

	var gate sync.Mutex
	socket := dial(t, hub.Addr("amqp"))
	conn, err := amqp.DialConfig(hub.AMQPURL()+"?heartbeat=0", amqp.Config{Dial: func(string, string) (net.Conn, error) { return gatedConn{socket, &gate}, nil }})
	hubtest.Must(t, err)
	channel, err := conn.Channel()
	hubtest.Must(t, err)
	_, err = channel.Consume("work", "", false, false, false, false, nil)
	hubtest.Must(t, err)
	gate.Lock()
	defer gate.Unlock()

	sender := login(t, hub)
	for n := range count {
		sender.send("/queue/work", numbered(n, size))
	}
	served(t, hub)
	peakBelow(t, hub, 200) // of 256 sent

	// Neither has a prefetch limit, yet they hold only what their sockets took.
	reader, seen := login(t, hub), map[string]bool{}
	reader.subscribe("/queue/work", "prefetch-count:16\n")
	for n := range count {
		if n == count/2 {
			stalled.Close()
			socket.Close()
		}
		seen[strings.Clone(reader.take()[:8])] = true
	}
	if len(seen) != count {
		t.Errorf("%d of %d messages arrived", len(seen), count)
	}
}

func TestSendersThatTrickleHoldUpNobody(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	var crowd []*client
	for range 40 {
		stomp, rest := login(t, hub), dial(t, hub.Addr("http"))
		fmt.Fprint(stomp, "SEND\ndestination:/queue/slow\ncontent-length:100000000\n\n")
		fmt.Fprint(rest, "POST /api/v1/messages?destination=slow HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Length: 100000000\r\n\r\n")
		crowd = append(crowd, stomp, rest)
	}
	patient := login(t, hub)
	for i, b := range []byte(sendFrame("/queue/slow", numbered(0, 16))) {
		for _, c := range append(crowd, patient) {
			_, err := c.Write([]byte{b})
			hubtest.Must(t, err)
		}
		if i%16 == 0 {
			served(t, hub)
		}
	}
	hubtest.Contains(t, patient.next(), "RECEIPT")
	peakBelow(t, hub, 200) // of 8 GB announced

	// Half a message is no message.
	for _, c := range crowd {
		c.Close()
	}
	patient.send("/queue/slow", numbered(1, 16))
	drain(t, hub, "/queue/slow", 2, 16)
}

func TestManyLargeSendersAreSlowedAndAllConfirmed(t *testing.T) {
	t.Parallel()
	const size, senders = 8 << 20, 40
	hub := hubtest.Start(t, "limits: {memory: 32MiB}")
	frame := sendFrame("/queue/large", numbered(0, size))
	answers := make(chan string, senders)
	for range senders {
		c := login(t, hub)
		go func() { answers <- c.ask(frame) }()
	}
	served(t, hub)
	for range senders {
		hubtest.Contains(t, <-answers, "RECEIPT")
	}
	peakBelow(t, hub, 300) // of 320 sent at once, and copied
}

func TestAConnectionStormLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	resident := login(t, hub)
	resident.send("/queue/steady", numbered(0, 16))
	before := descriptors(t, hub)

	var storm sync.WaitGroup
	defer storm.Wait()
	for _, kind := range []struct{ listener, opening string }{
		{"stomp", ""},
		{"stomp", connectFrame + "SUBSCRIBE\nid:1\ndestination:/topic/news\n\n\x00BEGIN\ntransaction:t\n\n\x00"},
		{"amqp", "AMQP\x00\x00\x09\x01"},
		{"amqp", "not AMQP at all"},
		{"native", "\xff\xff\xff\xff\xff\xff\xff\xff"},
		{"http", "GET /readyz HTTP/1.1\r\n"},
	} {
		addr := hub.Addr(kind.listener)
		storm.Go(func() {
			for range 8 {
				if err := wave(addr, kind.opening); err != nil {
					t.Errorf("%s: %v", kind.listener, err)
					return
				}
			}
		})
	}
	const count = 50
	for n := 1; n < count; n++ {
		resident.send("/queue/steady", numbered(n, 16))
	}
	served(t, hub)
	storm.Wait()
	drain(t, hub, "/queue/steady", count, 16)
	hub.Await("the storm's sockets to be closed", func() bool { return descriptors(t, hub) <= before+5 })
	peakBelow(t, hub, 300)
}

// wave opens many connections, and then resets them all.
func wave(addr, opening string) error {
	for range 80 {
		conn, err := net.DialTimeout("tcp", addr, hubtest.Patience)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.(*net.TCPConn).SetLinger(0)
		_, _ = conn.Write([]byte(opening)) // the hub may hang up first
	}
	return nil
}
