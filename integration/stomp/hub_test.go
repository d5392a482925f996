package stomp_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestSubscriptionsAndSchedulesSurviveAKill(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	subscriptions := [][]string{
		{"id:0", "destination:/topic/news.>", "selector:weight > 9", "activemq.subscriptionName:heavy"},
		{"id:0", "destination:/topic/news.#", "selector:weight > 9", "durable:true", "auto-delete:false"},
	}
	for _, headers := range subscriptions {
		c := connect(t, hub, "client-id:app")
		c.do("SUBSCRIBE", "", headers...)
		c.do("DISCONNECT", "")
	}
	due := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
	sender := connect(t, hub)
	sender.do("SEND", "before", "destination:/topic/news.a", "weight:10")
	sender.do("SEND", "tomorrow", "destination:/queue/later", "x-delay:86400000")
	sender.do("SEND", "soon", "destination:/queue/later", fmt.Sprint("scheduleDate:", due.UnixMilli()))
	hubtest.Must(t, sender.err)

	hub.Kill()
	hub.Start()

	sender = connect(t, hub)
	sender.do("SEND", "light", "destination:/topic/news.a", "weight:9")
	sender.do("SEND", "after", "destination:/topic/news.a", "weight:10")
	for _, headers := range subscriptions {
		c := connect(t, hub, "client-id:app")
		c.do("SUBSCRIBE", "", headers...)
		c.message("before")
		c.message("after")
		c.do("DISCONNECT", "")
	}
	c := connect(t, hub)
	c.do("SUBSCRIBE", "", "id:0", "destination:/queue/later")
	c.message("soon")
	if early := time.Until(due); c.err == nil && early > 0 {
		t.Errorf("the scheduled message came %v early", early)
	}
	c.do("SUBSCRIBE", "", "id:1", "destination:/queue/later", "browser:true")
	c.message("tomorrow", "subscription:1")
}

func TestAStoppingHubTellsItsClients(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	c := connect(t, hub)
	told := make(chan struct{})
	go func() {
		defer close(told)
		c.read("ERROR", "message:the hub is stopping")
		_ = c.conn.Close()
	}()
	hub.Stop()
	<-told
}

// The clients form a ring, in which each sends to the next once all are connected.
func TestAThousandTLSConnectionsExchangeMessages(t *testing.T) {
	const size, rounds, handshakes = 1000, 3, 8
	ca := hubtest.NewCA(t)
	cert := ca.Server()
	hub := hubtest.Start(t, fmt.Sprintf(`listen: {stomp: {address: "${ADDR_TLS}", tls: {cert_file: %q, key_file: %q}}}`, cert.CertFile, cert.KeyFile))
	addr, config := hub.Addr("tls"), &tls.Config{RootCAs: ca.Pool(), ServerName: "localhost"}

	ring := make([]*client, size)
	var group sync.WaitGroup
	for first := range handshakes {
		group.Go(func() {
			for i := first; i < size; i += handshakes {
				conn, err := net.Dial("tcp", addr)
				if err != nil {
					ring[i] = &client{err: err}
					continue
				}
				t.Cleanup(func() { _ = conn.Close() })
				ring[i] = login(tls.Client(conn, config), "login:guest", "passcode:guest")
				ring[i].do("SUBSCRIBE", "", "id:0", fmt.Sprint("destination:/queue/ring.", i), "ack:client-individual")
			}
		})
	}
	group.Wait()
	for _, c := range ring {
		hubtest.Must(t, c.err)
	}
	for i, c := range ring {
		group.Go(func() {
			next := (i + 1) % size
			for round := range rounds {
				c.write("SEND", fmt.Sprint(next, round), fmt.Sprint("destination:/queue/ring.", next))
				c.write("ACK", "", "id:"+c.message(fmt.Sprint(i, round)).Get("ack"))
			}
			c.do("DISCONNECT", "")
		})
	}
	group.Wait()
	for _, c := range ring {
		hubtest.Must(t, c.err)
	}
}
