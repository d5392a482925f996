package stomp

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice/core/policy"
)

type page struct {
	*websocket.Conn
	t *testing.T
}

func (r *rig) openPage(options websocket.DialOptions) (*page, error) {
	server := httptest.NewUnstartedServer(r.server)
	server.Config.BaseContext = func(net.Listener) context.Context { return r.ctx }
	server.Start()
	r.t.Cleanup(server.Close)
	options.HTTPClient = server.Client()
	ws, _, err := websocket.Dial(r.t.Context(), server.URL, &options)
	if err == nil {
		ws.SetReadLimit(-1)
		r.t.Cleanup(func() { _ = ws.CloseNow() })
	}
	return &page{ws, r.t}, err
}

func (p *page) say(text string) {
	p.t.Helper()
	must(p.t, p.Write(p.t.Context(), websocket.MessageBinary, []byte(text)))
}

// hear expects one message that is one frame.
func (p *page) hear(kind websocket.MessageType, start, end string) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	gotKind, got, err := p.Read(ctx)
	if text := string(got); err != nil || gotKind != kind || !strings.HasPrefix(text, start) || !strings.HasSuffix(text, end+"\x00\n") {
		p.t.Fatalf("got %v %.200q, %v; want %v %q", gotKind, got, err, kind, start)
	}
}

func TestWebSocketCarriesOneFrameAMessage(t *testing.T) {
	r := newRig(t, policy.Config{})
	p, err := r.openPage(websocket.DialOptions{Subprotocols: []string{"v10.stomp", "v12.stomp"}})
	must(t, err)
	if p.Subprotocol() != "v12.stomp" {
		t.Errorf("the subprotocol is %q", p.Subprotocol())
	}
	binary := strings.Repeat("\xff\x00\n\n", 100_000)
	p.say("CONNECT\naccept-")
	p.say("version:1.2\n\n\x00SEND\ndestination:q\nreceipt:1\n\nGrüße\x00")
	p.say(fmt.Sprintf("SEND\ndestination:q\ncontent-length:%d\nreceipt:2\n\n%s\x00", len(binary), binary))
	p.say("SUBSCRIBE\nid:0\ndestination:q\n\n\x00")
	p.hear(websocket.MessageText, "CONNECTED\n", "")
	p.hear(websocket.MessageText, "RECEIPT\nreceipt-id:1", ":1\n\n")
	p.hear(websocket.MessageText, "RECEIPT\nreceipt-id:2", ":2\n\n")
	p.hear(websocket.MessageText, "MESSAGE\n", "\n\nGrüße")
	p.hear(websocket.MessageBinary, "MESSAGE\n", "\n\n"+binary)
	r.stop()
	p.hear(websocket.MessageText, "ERROR\n", "the hub is stopping")
	if _, _, err := p.Read(t.Context()); websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Errorf("it ended with %v", err)
	}
}

func TestWebSocketChecksTheOrigin(t *testing.T) {
	r := newRig(t, policy.Config{})
	r.server.Settings.AllowedOrigins = []string{"https://*.example.org"}
	for origin, allowed := range map[string]bool{
		"https://shop.example.org": true, "http://localhost:1": true,
		"http://shop.example.org": false, "https://example.com": false, "http://localhost:2": false, "null": false,
	} {
		if _, err := r.openPage(websocket.DialOptions{Host: "localhost:1", HTTPHeader: http.Header{"Origin": {origin}}}); (err == nil) != allowed {
			t.Errorf("%s: got %v", origin, err)
		}
	}
}

func TestGuestIsRefusedOnARelayedWebSocket(t *testing.T) {
	r := newRig(t, policy.Config{})
	for _, options := range []websocket.DialOptions{
		{Host: "rebound.example.org"},
		{HTTPHeader: http.Header{"X-Forwarded-For": {"127.0.0.1"}}},
		{HTTPHeader: http.Header{"Forwarded": {"for=192.0.2.1"}}},
	} {
		for _, login := range []string{"", "login:guest\npasscode:guest\n"} {
			p, err := r.openPage(options)
			must(t, err)
			p.say("CONNECT\n" + login + "\n\x00")
			p.hear(websocket.MessageText, "ERROR\nmessage:login refused", "")
			_ = p.CloseNow()
		}
	}
}
