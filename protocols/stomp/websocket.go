package stomp

import (
	"bytes"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/sluicemq/sluice/protocols/listener"
)

// ServeHTTP serves STOMP over WebSocket. It returns when the connection has
// ended, and ends it with an ERROR frame when the request's context is cancelled.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.protocol().ServeWebSocket(w, r, s.Env, listener.WebSocketOptions{
		Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"},
		Origins:      s.Settings.AllowedOrigins,
		NextMessage:  nextMessage,
	})
}

// nextMessage gives each frame a WebSocket message of its own, as browsers' clients expect.
func nextMessage(frames []byte) (size int, text bool) {
	size = frameSize(frames)
	return size, utf8.Valid(frames[:size])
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
