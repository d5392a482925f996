package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// piped runs test on a fake clock, with both ends of a connection.
func piped(t *testing.T, test func(t *testing.T, c *Conn, client net.Conn)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		c := New(server, nil)
		defer c.Close()
		defer client.Close()
		test(t, c, client)
	})
}

func TestBytesSurviveGrowingAndShrinking(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, client net.Conn) {
		sent := make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			random := rand.New(rand.NewPCG(1, 1))
			for rest := sent; len(rest) > 0; {
				n, _ := client.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(19)))])
				rest = rest[n:]
				if len(rest) > 0 {
					time.Sleep(time.Duration(random.IntN(3)) * shrinkAfter)
				}
			}
		}()
		random := rand.New(rand.NewPCG(2, 2))
		for rest := sent; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN(1<<random.IntN(21)))
			var got []byte
			var err error
			c.LimitNextRead(random.IntN(2) * 8)
			if random.IntN(3) == 0 {
				got = make([]byte, n)
				err = c.ReadInto(got)
			} else {
				got, err = c.Peek(n)
				c.Discard(n)
			}
			if err != nil || !bytes.Equal(got, rest[:n]) {
				t.Fatalf("wrong bytes at offset %d (error: %v)", len(sent)-len(rest), err)
			}
			rest = rest[n:]
		}
	})
}

func TestBufferFollowsWhatArrives(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, client net.Conn) {
		const arrived = 1 << 20
		go func() { _, _ = client.Write(make([]byte, arrived)) }()
		c.SetIdleTimeout(time.Minute)
		if _, err := c.Peek(1 << 30); !errors.Is(err, ErrIdle) || len(c.buffer) > 2*arrived {
			t.Fatalf("got %v with a buffer of %d bytes", err, len(c.buffer))
		}
		c.Discard(arrived)
		if err := c.Fill(0); !errors.Is(err, ErrIdle) || len(c.buffer) != idleSize {
			t.Fatalf("got %v with an idle buffer of %d bytes", err, len(c.buffer))
		}
	})
}

func TestTricklingDoesNotExtendTheDeadline(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, client net.Conn) {
		start := time.Now()
		c.SetDeadline(start.Add(10 * time.Second))
		go func() {
			for range 3 {
				time.Sleep(3 * time.Second)
				_, _ = client.Write([]byte{1})
			}
		}()
		if _, err := c.Peek(100); !errors.Is(err, ErrDeadline) || time.Since(start) != 10*time.Second {
			t.Fatalf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestInterruptFreesReaderAndWriter(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, _ net.Conn) {
		start := time.Now()
		time.AfterFunc(time.Hour, c.Interrupt)
		written := make(chan error)
		go func() { written <- c.Write([]byte("unread")) }()
		if err := c.Fill(0); !errors.Is(err, ErrInterrupted) {
			t.Errorf("read ended with %v", err)
		}
		if err := <-written; err == nil || time.Since(start) != time.Hour+lastWritesTimeout {
			t.Errorf("write ended with %v after %v", err, time.Since(start))
		}
	})
}

func TestHeartbeatsFillOnlySilence(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, client net.Conn) {
		c.StartHeartbeats(time.Second, []byte("."))
		time.AfterFunc(2500*time.Millisecond, func() { _ = c.Write([]byte("x")) })
		_ = client.SetReadDeadline(time.Now().Add(4200 * time.Millisecond))
		if got, _ := io.ReadAll(client); string(got) != "..x." {
			t.Fatalf("got %q", got)
		}
	})
}

func TestLastWordsReachAClientThatIsStillSending(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if server, err := listener.Accept(); err == nil {
			c := New(server, nil)
			_, _ = c.Peek(1)
			_ = c.Write([]byte("goodbye"))
			c.Close()
		}
	}()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Write(make([]byte, 8<<20)); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(client); err != nil || string(got) != "goodbye" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestTheAnswerToAGoodbyeIsAwaitedButNotForEver(t *testing.T) {
	for reply, want := range map[string]time.Duration{"noise, then bye": closeReplyTimeout / 2, "noise": closeReplyTimeout} {
		piped(t, func(t *testing.T, c *Conn, client net.Conn) {
			go func() {
				time.Sleep(closeReplyTimeout / 2)
				for i := range reply {
					_, _ = client.Write([]byte{reply[i]})
				}
			}()
			start := time.Now()
			c.awaitCloseReply([]byte("bye"))
			if time.Since(start) != want {
				t.Errorf("after %q it waited %v, want %v", reply, time.Since(start), want)
			}
		})
	}
}
