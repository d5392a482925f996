package gateway

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A stompClient speaks just enough STOMP to show who the hub takes it for.
type stompClient struct {
	net.Conn
	frames *bufio.Reader
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func stompOn(conn net.Conn) *stompClient { return &stompClient{conn, bufio.NewReader(conn)} }

// ask sends a frame and returns the next one, or what ended the connection.
func (c *stompClient) ask(head string) string {
	c.SetDeadline(time.Now().Add(time.Minute))
	if _, err := fmt.Fprintf(c, "%s\n\n\x00", head); err != nil {
		return "ended: " + err.Error()
	}
	return c.next()
}

func (c *stompClient) next() string {
	frame, err := c.frames.ReadString(0)
	if err != nil {
		return "ended: " + err.Error()
	}
	return strings.TrimLeft(frame, "\n")
}

func (c *stompClient) login(user, password string) string {
	return c.ask("CONNECT\naccept-version:1.2\nlogin:" + user + "\npasscode:" + password)
}

func (c *stompClient) send(destination string) string {
	return c.ask("SEND\nreceipt:1\ndestination:" + destination)
}

func loggedIn(t *testing.T, hub *hubtest.Hub, user, password string) *stompClient {
	t.Helper()
	c := stompOn(dial(t, hub.Addr("stomp")))
	hubtest.Contains(t, c.login(user, password), "CONNECTED")
	return c
}

// A web makes HTTP requests to one listener. Its base URL may carry a login.
type web struct {
	t    *testing.T
	base string
	tls  *tls.Config
}

func webAs(t *testing.T, hub *hubtest.Hub, login string) web {
	if login != "" {
		login += "@"
	}
	return web{t: t, base: "http://" + login + hub.Addr("http")}
}

// do makes a request such as "GET /readyz", with headers as "Name: value", and
// returns the body of an answer that must have that status.
func (w web) do(status int, line, body string, headers ...string) string {
	w.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(w.t.Context(), method, w.base+path, strings.NewReader(body))
	if err != nil {
		w.t.Fatal(err)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: w.tls}}
	response, err := client.Do(request)
	if err != nil {
		w.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		w.t.Fatalf("%s %v: got %s (%v), want %d:\n%s", line, headers, response.Status, err, status, answer)
	}
	return string(answer)
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}
