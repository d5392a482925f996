package gateway

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
)

func TestEveryWayToSendOverHTTPSharesTheBoundOnUnfinishedBodies(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := Parse("sluice.yaml", []byte("listen: {http: '127.0.0.1:0', amqp: off, stomp: off, native: off}"), Options{Data: t.TempDir()})
	check(err)
	h, err := Start(t.Context(), c, slog.New(slog.DiscardHandler))
	check(err)
	defer func() { check(h.Close()) }()
	refused := func(route, body string) bool {
		answer, err := http.Post(fmt.Sprintf("http://guest:guest@%s/api/v1/%s?destination=q", h.Addrs("http")[0], route), "text/plain", strings.NewReader(body))
		check(err)
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		check(err)
		return strings.Contains(string(text), "too many large messages") && strings.Contains(string(text), "503")
	}
	line := func(size int) string { return `{"body": "` + strings.Repeat("x", size) + "\"}\n" }

	others := h.broker.Arrival()
	check(others.Hold(1<<30 + 256<<10))
	for _, route := range []string{"messages", "messages/batch", "messages/import"} {
		if !refused(route, line(400<<10)) {
			t.Errorf("%s took a large message", route)
		}
	}
	if refused("messages/batch", strings.Repeat(line(10<<10), 100)) {
		t.Error("a long batch of small messages was refused")
	}
	others.Release()
	if refused("messages/batch", line(400<<10)) {
		t.Error("a large message was refused with room to spare")
	}
}
