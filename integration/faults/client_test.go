package faults

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const connectFrame = "CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n\n\x00"

// A client is a socket to the hub. Its methods speak STOMP, with bodies that hold no NUL.
type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func dial(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, hubtest.Patience)
	hubtest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	hubtest.Must(t, conn.SetDeadline(time.Now().Add(hubtest.Patience)))
	return &client{conn, t, bufio.NewReader(conn)}
}

func login(t *testing.T, hub *hubtest.Hub) *client {
	t.Helper()
	c := dial(t, hub.Addr("stomp"))
	hubtest.Contains(t, c.ask(connectFrame), "CONNECTED")
	return c
}

// next returns a frame, or the reason why there is none.
func (c *client) next() string {
	frame, err := c.in.ReadString(0)
	if err != nil {
		return "no frame: " + err.Error()
	}
	return strings.TrimLeft(frame[:len(frame)-1], "\n")
}

// ask ignores a failed write, since a refusal may come before the request is whole.
func (c *client) ask(frames string) string {
	_, _ = c.Write([]byte(frames))
	return c.next()
}

func sendFrame(to, body string) string {
	return fmt.Sprintf("SEND\ndestination:%s\nreceipt:r\ncontent-length:%d\n\n%s\x00", to, len(body), body)
}

func (c *client) send(to, body string) {
	c.t.Helper()
	hubtest.Contains(c.t, c.ask(sendFrame(to, body)), "RECEIPT")
}

func (c *client) subscribe(to, headers string) {
	c.t.Helper()
	_, err := fmt.Fprintf(c, "SUBSCRIBE\nid:1\ndestination:%s\nack:client-individual\n%s\n\x00", to, headers)
	hubtest.Must(c.t, err)
}

var ackHeader = regexp.MustCompile(`\nack:(.*)`)

// take acknowledges the next message and returns its body.
func (c *client) take() string {
	c.t.Helper()
	frame := c.next()
	hubtest.Contains(c.t, frame, "MESSAGE\n")
	head, body, _ := strings.Cut(frame, "\n\n")
	_, err := fmt.Fprintf(c, "ACK\nid:%s\n\n\x00", ackHeader.FindStringSubmatch(head)[1])
	hubtest.Must(c.t, err)
	return body
}

// numbered is the nth body of a series.
func numbered(n, size int) string { return fmt.Sprintf("%08d", n) + strings.Repeat("x", size-8) }

// drain takes the bodies numbered 0 to n-1, in order.
func drain(t *testing.T, hub *hubtest.Hub, from string, n, size int) {
	t.Helper()
	c := login(t, hub)
	c.subscribe(from, "prefetch-count:16\n")
	for i := range n {
		if body := c.take(); body != numbered(i, size) {
			t.Fatalf("message %d of %d has %d bytes and starts %.12q", i, n, len(body), body)
		}
	}
	for answer := c.ask("DISCONNECT\nreceipt:r\n\n\x00"); !strings.HasPrefix(answer, "RECEIPT"); answer = c.next() {
		hubtest.Contains(t, answer, "MESSAGE\n")
	}
}

// served passes a message through the hub on a new connection.
func served(t *testing.T, hub *hubtest.Hub) {
	t.Helper()
	c := login(t, hub)
	defer c.Close()
	c.send("/queue/bystander", numbered(0, 16))
	drain(t, hub, "/queue/bystander", 1, 16)
}

// awaitSend repeats a send on new connections until it is confirmed.
func awaitSend(t *testing.T, hub *hubtest.Hub, to, body string) {
	t.Helper()
	hub.Await("a send to be confirmed", func() bool {
		c := dial(t, hub.Addr("stomp"))
		defer c.Close()
		return strings.HasPrefix(c.ask(connectFrame), "CONNECTED") && strings.HasPrefix(c.ask(sendFrame(to, body)), "RECEIPT")
	})
}

// sendUntilRefused returns how many numbered bodies were confirmed, and the answer to the next.
func (c *client) sendUntilRefused(to string, from, size int) (confirmed int, answer string) {
	c.t.Helper()
	for n := from; (n-from)*size < 128<<20; n++ {
		if answer := c.ask(sendFrame(to, numbered(n, size))); !strings.HasPrefix(answer, "RECEIPT") {
			return n, answer
		}
	}
	c.t.Fatal("128 MiB were confirmed, and nothing was refused")
	return 0, ""
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// peakBelow bounds the most memory that the hub has had, unless the race detector multiplies it.
func peakBelow(t *testing.T, hub *hubtest.Hub, mebibytes int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", hub.Pid()))
	hubtest.Must(t, err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	hubtest.Must(t, err)
	t.Logf("peak memory: %d MiB", peak>>10)
	if peak>>10 > mebibytes && !raceDetector() {
		t.Errorf("that is over %d MiB", mebibytes)
	}
}

func descriptors(t *testing.T, hub *hubtest.Hub) int {
	t.Helper()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", hub.Pid()))
	hubtest.Must(t, err)
	return len(open)
}
