package gateway

import (
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/internal/api"
)

func TestTenThousandDefinitionsAndNoMore(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	data := t.TempDir()
	start := func() *Hub {
		c, err := Parse("sluice.yaml", []byte("listen: {http: '127.0.0.1:0', amqp: off, stomp: off, native: off}"), Options{Data: data})
		check(err)
		h, err := Start(t.Context(), c, slog.New(slog.DiscardHandler))
		check(err)
		return h
	}
	place := func(n int) admin.Place {
		p := []admin.Place{{Kind: api.Topics, VHost: "/"}, {Kind: api.Queues, VHost: "/"}, {Kind: api.Groups}}[n%3]
		p.Name = "n" + strconv.Itoa(n)
		return p
	}

	// One at a time, each would have the whole configuration checked again.
	stored := map[string]string{}
	for n := range 9999 {
		stored[storedKey(place(n))] = "{}"
	}
	h := start()
	check(errors.Join(h.broker.Store(stored), h.Close()))
	h = start()
	defer func() { check(h.Close()) }()
	define := func(n int) error {
		_, err := control{h}.Define(admin.Edit{Place: place(n), Settings: []byte("{}")})
		return err
	}
	check(define(9999))
	err := define(10_000)
	if refusal, ok := errors.AsType[huma.StatusError](err); !ok || refusal.GetStatus() != http.StatusInsufficientStorage || !strings.Contains(err.Error(), "10000 definitions") {
		t.Errorf("one more gave %v", err)
	}
	check(define(0))
}
