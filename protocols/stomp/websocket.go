package stomp

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice/internal/loopback"
)

// ServeHTTP serves STOMP over WebSocket. It returns when the connection has
// ended, and ends it politely when the request's context is cancelled.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:   []string{"v12.stomp", "v11.stomp", "v10.stomp"},
		OriginPatterns: s.Settings.AllowedOrigins,
	})
	if err != nil {
		// Accept has answered the client.
		s.Log.Debug("WebSocket refused", "protocol", "stomp", "client", r.RemoteAddr, "error", err)
		return
	}
	// Messages are streamed, and the frame decoder has the limits.
	ws.SetReadLimit(-1)

	// A WebSocket does not survive a read that times out, as a socket must, so
	// what arrives goes through a pipe.
	incoming, feed := net.Pipe()
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		copyMessages(ctx, feed, ws)
		_ = feed.Close()
	}()
	addr, _ := netip.ParseAddrPort(r.RemoteAddr) // What does not parse is not loopback.
	from := client{addr: net.TCPAddrFromAddrPort(addr), webSocket: true, proxied: addr.Addr().IsLoopback() && loopback.Relayed(r)}
	if r.TLS != nil {
		from.tls = func() tls.ConnectionState { return *r.TLS }
	}
	s.serve(r.Context(), &webSocket{Conn: incoming, ws: ws, ctx: ctx, cancel: cancel}, from)
	<-fed
}

func copyMessages(ctx context.Context, to io.Writer, ws *websocket.Conn) {
	buffer := make([]byte, 4<<10)
	for {
		_, message, err := ws.Reader(ctx)
		if err != nil {
			return
		}
		if _, err := io.CopyBuffer(to, message, buffer); err != nil {
			return
		}
	}
}

// A webSocket is a net.Conn that writes each STOMP frame as one message.
type webSocket struct {
	net.Conn
	ws     *websocket.Conn
	ctx    context.Context
	cancel context.CancelFunc
}

// Write takes whole frames.
func (w *webSocket) Write(b []byte) (int, error) {
	for rest := b; len(rest) > 0; {
		frame := rest[:frameSize(rest)]
		kind := websocket.MessageBinary
		if utf8.Valid(frame) {
			kind = websocket.MessageText
		}
		if err := w.ws.Write(w.ctx, kind, frame); err != nil {
			return len(b) - len(rest), err
		}
		rest = rest[len(frame):]
	}
	return len(b), nil
}

// frameSize measures the first of some frames that this package wrote, in which
// a body is always announced by the last header. A heartbeat comes alone.
func frameSize(frames []byte) int {
	head, _, ok := bytes.Cut(frames, []byte("\n\n"))
	if !ok {
		return len(frames)
	}
	size := len(head) + len("\n\n\x00")
	if value, ok := bytes.CutPrefix(head[bytes.LastIndexByte(head, '\n')+1:], []byte("content-length:")); ok {
		length, _ := strconv.Atoi(string(value))
		size += length
	}
	if size < len(frames) && frames[size] == '\n' {
		size++
	}
	return size
}

// SetWriteDeadline cannot be undone, and is set only when the connection is ending.
func (w *webSocket) SetWriteDeadline(t time.Time) error {
	time.AfterFunc(time.Until(t), w.cancel)
	return nil
}

// CloseWrite starts the closing handshake, and waits for the client's half.
func (w *webSocket) CloseWrite() error {
	// Lets copyMessages go, if it is handing over bytes that nobody will read.
	_ = w.Conn.Close()
	return w.ws.Close(websocket.StatusNormalClosure, "")
}

func (w *webSocket) Close() error { return w.ws.CloseNow() }
