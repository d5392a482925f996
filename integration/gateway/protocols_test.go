//go:build unix

package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/pires/go-proxyproto"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// A door logs in over one protocol on an open connection, and sends a message to
// /queue/a. With no user it relies on the client certificate.
type door func(t *testing.T, conn net.Conn, user, password string) error

var doors = map[string]door{"stomp": enterSTOMP, "amqp": enterAMQP, "native": enterNative, "http": enterHTTP, "ws": enterWebSocket}

func listenerOf(door string) string { return strings.Replace(door, "ws", "http", 1) }

func enterSTOMP(_ *testing.T, conn net.Conn, user, password string) error {
	c := stompOn(conn)
	answer := c.login(user, password)
	if strings.HasPrefix(answer, "CONNECTED") {
		answer = c.send("/queue/a")
	}
	if !strings.HasPrefix(answer, "RECEIPT") {
		return fmt.Errorf("the hub answered %q", answer)
	}
	return nil
}

func enterAMQP(_ *testing.T, conn net.Conn, user, password string) error {
	var mechanism amqp.Authentication = &amqp.PlainAuth{Username: user, Password: password}
	if user == "" {
		mechanism = &amqp.ExternalAuth{}
	}
	c, err := amqp.Open(conn, amqp.Config{SASL: []amqp.Authentication{mechanism}, Vhost: "/", Locale: "en_US"})
	if err != nil {
		return err
	}
	defer c.Close()
	ch, err := c.Channel()
	if err != nil {
		return err
	}
	if err := ch.Publish("", "a", false, false, amqp.Publishing{}); err != nil {
		return err
	}
	_, err = ch.QueueDeclarePassive("a", true, false, false, false, nil)
	return err
}

func enterNative(t *testing.T, conn net.Conn, user, password string) error {
	c, err := client.Dial(t.Context(), "sluice://localhost", &client.Options{
		User: user, Password: password, NoReconnect: true,
		Dial: func(context.Context, string) (net.Conn, error) { return conn, nil },
	})
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Send(t.Context(), "/queue/a", client.Text(""))
}

func over(conn net.Conn) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}}
}

func enterHTTP(t *testing.T, conn net.Conn, user, password string) error {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/api/v1/messages?destination=a", nil)
	if err != nil {
		return err
	}
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	response, err := over(conn).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the hub answered %s", response.Status)
	}
	return nil
}

func enterWebSocket(t *testing.T, conn net.Conn, user, password string) error {
	ws, _, err := websocket.Dial(t.Context(), "ws://localhost/ws", &websocket.DialOptions{HTTPClient: over(conn)})
	if err != nil {
		return err
	}
	defer func() { _ = ws.CloseNow() }()
	return enterSTOMP(t, websocket.NetConn(t.Context(), ws, websocket.MessageText), user, password)
}

// everyListener gives each protocol's listener the same further keys.
func everyListener(keys string) string {
	return fmt.Sprintf(`
listen:
  stomp: {address: "${ADDR_STOMP_2}", %[1]s}
  amqp: {address: "${ADDR_AMQP_2}", %[1]s}
  native: {address: "${ADDR_NATIVE_2}", %[1]s}
  http: ["${ADDR_HTTP}", {address: "${ADDR_HTTP_2}", %[1]s}]
queues: {a: }
`, keys)
}

func viaProxy(t *testing.T, address, client string) net.Conn {
	t.Helper()
	conn := dial(t, address)
	if _, err := proxyproto.HeaderProxyFromAddrs(2, &net.TCPAddr{IP: net.ParseIP(client), Port: 9}, conn.RemoteAddr()).WriteTo(conn); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestEveryProtocolTakesCertificatesBehindAProxy(t *testing.T) {
	t.Parallel()
	ca := hubtest.NewCA(t)
	cert := ca.Server()
	hub := hubtest.Start(t, everyListener(fmt.Sprintf(
		"proxies: 127.0.0.1, tls: {cert_file: %q, key_file: %q, client_ca_file: %q, client_cert: optional, min_version: '1.3'}",
		cert.CertFile, cert.KeyFile, ca.CertFile))+`
users:
  sensor: {write: a}
  reader: {read: a}
  shop: {password: p, write: a}
`)
	sensor, reader, unknown, foreign := ca.Client("sensor"), ca.Client("reader"), ca.Client("unknown"), hubtest.NewCA(t).Client("sensor")
	for name, enter := range doors {
		for _, c := range []struct {
			what     string
			cert     tls.Certificate
			user     string
			version  uint16
			accepted bool
		}{
			{what: "a user's certificate", cert: sensor.TLS, accepted: true},
			{what: "a password alone", user: "shop", accepted: true},
			{what: "a password beside a certificate", cert: reader.TLS, user: "shop", accepted: true},
			{what: "a certificate without the right", cert: reader.TLS},
			{what: "a certificate that names no user", cert: unknown.TLS},
			{what: "another authority's certificate", cert: foreign.TLS},
			{what: "a password for a user who has none", user: "sensor"},
			{what: "neither"},
			{what: "TLS 1.2", cert: sensor.TLS, version: tls.VersionTLS12},
		} {
			conn := tls.Client(viaProxy(t, hub.Addr(listenerOf(name)+"_2"), "192.0.2.7"), &tls.Config{
				RootCAs: ca.Pool(), ServerName: "localhost", MaxVersion: c.version,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.cert, nil },
			})
			if err := enter(t, conn, c.user, "p"); (err == nil) != c.accepted {
				t.Errorf("%s, %s: %v", name, c.what, err)
			}
		}
	}
	hubtest.Contains(t, hub.Log(), "192.0.2.7")
}

func TestGuestIsLocalOnEveryProtocol(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, everyListener("proxies: 127.0.0.1"))
	for name, enter := range doors {
		for client, accepted := range map[string]bool{"127.0.0.9": true, "192.0.2.7": false} {
			if err := enter(t, viaProxy(t, hub.Addr(listenerOf(name)+"_2"), client), "guest", "guest"); (err == nil) != accepted {
				t.Errorf("%s from %s: %v", name, client, err)
			}
		}
	}
}

func TestGuessesAreSlowedAcrossProtocols(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "queues: {a: }\nusers: {shop: {password: right, write: a}}")
	start := time.Now()
	var guesses sync.WaitGroup
	for n, name := range []string{"stomp", "stomp", "amqp", "native", "http", "ws"} {
		conn := dial(t, hub.Addr(listenerOf(name)))
		guesses.Go(func() {
			if doors[name](t, conn, "shop", fmt.Sprint("wrong", n)) == nil {
				t.Errorf("%s took a wrong password", name)
			}
		})
	}
	guesses.Wait()
	if took, waits := time.Since(start), (250+500+1000)*time.Millisecond; took < waits {
		t.Errorf("six guesses at once took %v", took)
	}
	loggedIn(t, hub, "shop", "right")
}

func TestAClientThatDoesNotLogInIsDropped(t *testing.T) {
	t.Parallel()
	cert := hubtest.NewCA(t).Server()
	hub := hubtest.Start(t, fmt.Sprintf(`listen: {stomp: ["${ADDR_STOMP}", {address: "${ADDR_TLS}", tls: {cert_file: %q, key_file: %q}}]}`, cert.CertFile, cert.KeyFile))
	patient := loggedIn(t, hub, "guest", "guest")
	var silent sync.WaitGroup
	for _, listener := range []string{"stomp", "tls", "amqp", "native", "http"} {
		start, conn := time.Now(), dial(t, hub.Addr(listener))
		silent.Go(func() {
			conn.SetDeadline(start.Add(hubtest.Patience))
			if _, err := io.ReadAll(conn); err != nil || time.Since(start) < 10*time.Second {
				t.Errorf("%s: after %v: %v", listener, time.Since(start), err)
			}
		})
	}
	silent.Wait()
	hubtest.Contains(t, patient.send("/queue/a"), "RECEIPT")
}
