package gateway_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/gateway"
)

const (
	// Far more than sockets hold, and several parts of a journal that is read in parts.
	storedMessages, storedSize = 40, 1 << 20

	withShop = "vhosts: {shop: {}}"
)

func shopConfig(t *testing.T, dir, vhosts string) *gateway.Config {
	t.Helper()
	config, err := gateway.Parse("sluice.yaml", []byte(vhosts+`
listen: {http: '127.0.0.1:0', amqp: off, stomp: off, native: off}
limits: {stop_timeout: 1h}`), gateway.Options{Data: dir})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func startShop(t *testing.T, dir, vhosts string) *operated {
	o := &operated{T: t}
	var err error
	o.hub, err = gateway.Start(t.Context(), shopConfig(t, dir, vhosts), slog.New(slog.DiscardHandler))
	o.must(err)
	return o
}

// fullShop returns a hub with those virtual hosts, in whose data folder "shop" has a backlog.
func fullShop(t *testing.T, vhosts string) *operated {
	dir := t.TempDir()
	o := startShop(t, dir, withShop)
	conn, err := o.hub.Connect(t.Context(), &client.Options{VHost: "shop"})
	o.must(err)
	for i := range storedMessages {
		o.must(conn.Send(t.Context(), "/queue/orders", &client.Message{Body: bytes.Repeat([]byte{byte(i)}, storedSize)}))
	}
	o.must(conn.Close())
	o.must(o.hub.Reload(shopConfig(t, dir, vhosts)))
	return o
}

func (o *operated) mustStop() {
	o.Helper()
	stopped := make(chan error, 1)
	go func() { stopped <- o.hub.Close() }()
	select {
	case err := <-stopped:
		o.must(err)
	case <-time.After(45 * time.Second):
		o.Fatal("the hub does not stop")
	}
}

func TestAStalledDownloadDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ vhosts, path string }{
		"a backup": {withShop, "/backup"},
		"a backup of a virtual host that is not named": {"", "/backup"},
		"an export": {withShop, "/messages/export?vhost=shop&destination=orders"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := fullShop(t, test.vhosts)
			response, err := http.Get("http://guest:guest@" + o.hub.Addrs("http")[0].String() + "/api/v1" + test.path)
			o.must(err)
			defer response.Body.Close()
			_, err = io.CopyN(io.Discard, response.Body, storedSize)
			o.must(err)
			o.mustStop()
			if _, err := io.Copy(io.Discard, response.Body); err == nil {
				t.Error("the part that was sent can be taken for the whole")
			}
		})
	}
}

func TestAProgramsStalledBackupDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	for _, vhosts := range []string{withShop, ""} {
		o := fullShop(t, vhosts)
		r, w := io.Pipe()
		go func() { w.CloseWithError(o.hub.Backup(w)) }()
		_, err := io.CopyN(io.Discard, r, storedSize)
		o.must(err)
		o.mustStop()
		if _, err := io.Copy(io.Discard, r); err == nil {
			t.Errorf("with %q, the backup of a hub that has stopped reports no error", vhosts)
		}
	}
}

func TestABackupHasAllOfAVirtualHostThatIsNotNamed(t *testing.T) {
	t.Parallel()
	o, dir := fullShop(t, ""), t.TempDir()
	var backup bytes.Buffer
	o.must(o.hub.Backup(&backup))
	o.mustStop()
	o.must(gateway.Restore(&backup, dir))

	o = startShop(t, dir, withShop)
	defer o.mustStop()
	conn, err := o.hub.Connect(t.Context(), &client.Options{VHost: "shop"})
	o.must(err)
	defer conn.Close()
	orders, err := conn.Subscribe(t.Context(), "/queue/orders", nil)
	o.must(err)
	for i := range storedMessages {
		m, err := orders.Next(t.Context())
		o.must(err)
		if !bytes.Equal(m.Body, bytes.Repeat([]byte{byte(i)}, storedSize)) {
			t.Fatalf("message %d is another", i)
		}
		o.must(m.Ack())
	}
}
