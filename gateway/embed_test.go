package gateway_test

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/gateway"
)

func TestAnEmbeddedClientHasItsUsersRightsAndEndsWithTheHub(t *testing.T) {
	expect := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got error %v, want %v", err, want)
		}
	}
	const file = `users: {shop: {password: secret, read: [/queue/mine]}}`
	config, err := gateway.Parse("sluice.yaml", []byte(file), gateway.Options{Data: t.TempDir(), NoListeners: true})
	expect(err, nil)
	ctx := t.Context()
	hub, err := gateway.Start(ctx, config, slog.New(slog.DiscardHandler))
	expect(err, nil)
	defer hub.Close()
	if addrs := hub.Addrs("native"); len(addrs) > 0 {
		t.Errorf("the hub listens on %v", addrs)
	}

	_, err = hub.Connect(ctx, &client.Options{User: "shop", Password: "wrong"})
	expect(err, client.ErrForbidden)
	shop, err := hub.Connect(ctx, &client.Options{User: "shop", Password: "secret"})
	expect(err, nil)
	own, err := hub.Connect(ctx, nil)
	expect(err, nil)
	expect(shop.Send(ctx, "mine", client.Text("")), client.ErrForbidden)
	expect(own.Send(ctx, "mine", client.Bytes(make([]byte, 5<<20))), nil)
	d, err := shop.Get(ctx, "mine", "")
	expect(err, nil)
	if d.Sender != "embedded" || len(d.Body) != 5<<20 {
		t.Errorf("got %d bytes from %q", len(d.Body), d.Sender)
	}

	expect(hub.Close(), nil)
	for _, c := range []*client.Client{shop, own} {
		<-c.Done()
		expect(c.Send(ctx, "mine", client.Text("")), client.ErrClosed)
		expect(c.Close(), nil)
	}
}
