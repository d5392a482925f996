package gateway

import (
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/spec"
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
	place := func(n int) spec.Place {
		p := []spec.Place{{Kind: api.Topics, VHost: "/"}, {Kind: api.Queues, VHost: "/"}, {Kind: api.Groups}}[n%3]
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
		_, err := control{h}.Define(catalog.Edit{Place: place(n), Settings: []byte("{}")})
		return err
	}
	check(define(9999))
	err := define(10_000)
	if spec.CodeOf(err) != spec.TooMany || !strings.Contains(err.Error(), "10000 definitions") {
		t.Errorf("one more gave %v", err)
	}
	check(define(0))
}
