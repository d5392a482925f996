//go:build interop

package distribution_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

type mail struct {
	To, Names               []string
	ID, Subject, Text, HTML string
	Files                   map[string]string
	Defects                 int
}

type mailServer struct{ *hubtest.Process }

func startMailServer(t *testing.T, address string, arguments ...string) mailServer {
	_, port, _ := net.SplitHostPort(address)
	process := hubtest.Spawn(t, exec.Command("/usr/bin/python3", append([]string{"testdata/mailserver.py", port}, arguments...)...))
	process.AwaitPort(address)
	return mailServer{process}
}

func (s mailServer) mails() (mails []mail) {
	for line := range strings.Lines(s.Log()) {
		var m mail
		if text, ok := strings.CutPrefix(line, "MAIL "); ok && json.Unmarshal([]byte(text), &m) == nil {
			mails = append(mails, m)
		}
	}
	return mails
}

func (s mailServer) await(n int) []mail {
	s.Await(fmt.Sprint(n, " mails"), func() bool { return len(s.mails()) >= n })
	return s.mails()
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func channel(t *testing.T, hub *hubtest.Hub) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(hub.AMQPURL())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	if err != nil {
		t.Fatal(err)
	}
	return ch
}

// receive waits for a message in a queue, and takes it.
func receive(t *testing.T, hub *hubtest.Hub, queue string) (d amqp.Delivery) {
	t.Helper()
	ch := channel(t, hub)
	hub.Await("a message in "+queue, func() (ok bool) {
		var err error
		d, ok, err = ch.Get(queue, true)
		if err != nil {
			t.Fatal(err)
		}
		return ok
	})
	return d
}

// backlog returns how many messages a queue holds.
func backlog(t *testing.T, hub *hubtest.Hub, queue string) (n int) {
	t.Helper()
	var status struct {
		Destinations []struct {
			Name           string
			Ready, Pending int
		}
	}
	if err := json.Unmarshal([]byte(hub.CLI("status", "--json")), &status); err != nil {
		t.Fatal(err)
	}
	for _, d := range status.Destinations {
		if d.Name == "/queue/"+queue {
			n = d.Ready + d.Pending
		}
	}
	return n
}

func TestAiosmtpdReadsATemplatedMailOverTLS(t *testing.T) {
	for mode, scheme := range map[string]string{"starttls": "smtp", "implicit": "smtps"} {
		t.Run(mode, func(t *testing.T) {
			ca, address := hubtest.NewCA(t), hubtest.FreeAddr(t)
			cert := ca.Server()
			server := startMailServer(t, address, mode, cert.CertFile, cert.KeyFile)
			config := fmt.Sprintf(`
queues: {dead: {}}
flows:
  orders:
    from: /topic/orders
    selector: "total > 10"
    retry: 100ms
    to:
      url: %s://%s
      ca_file: %q
      user: shop
      password: secret
      sender: "Boutique <shop@example.org>"
      recipients: "{{json.name}} <{{json.email}}>"
      bcc: "{{json.watchers}}"
      subject: "Commande n° {{json.id}} — merci de votre fidélité, {{json.name}}"
      text: "{{range json.items}}{{.}};{{end}}"
      html_file: order.html
      attachments: [{name: "reçu {{json.id}}.pdf", base64: "{{json.pdf}}"}]
`, scheme, address, ca.CertFile)
			hub := hubtest.New(t, config)
			hubtest.WriteFile(t, filepath.Join(hub.Dir, "order.html"), "\uFEFF<p>{{json.name}}</p>\r\n")
			hub.CLI("check", "--connect", hub.ConfigFile())
			hub.Start()

			const order = `{"id": 90071992547409931, "name": "Doé, <J>", "email": "j@example.org", "items": ["a", 2.50],
				"watchers": ["grey@example.org", "nobody@example.org"], "pdf": "AP8K"}`
			hub.CLI("send", "/topic/orders", order, "--property", "total=5")
			hub.CLI("send", "/topic/orders", order, "--property", "total=50")
			if detail := fmt.Sprint(receive(t, hub, "dead").Headers["dead_detail"]); !strings.Contains(detail, "550 5.1.1 No such user for <nobody@example.org>") {
				t.Errorf("dead_detail is %q", detail)
			}
			mails := server.await(2)
			first := mail{
				To: []string{"j@example.org"}, Names: []string{"Doé, <J>"}, ID: mails[0].ID,
				Subject: "Commande n° 90071992547409931 — merci de votre fidélité, Doé, <J>",
				Text:    "a;2.50;", HTML: "<p>Doé, &lt;J&gt;</p>\r\n", Files: map[string]string{"reçu 90071992547409931.pdf": "00ff0a"},
			}
			second := first
			second.To = []string{"grey@example.org"}
			equal(t, mails, []mail{first, second})

			hubtest.WriteFile(t, filepath.Join(hub.Dir, "order.html"), "<p>edited</p>")
			hub.Reload(config)
			hub.CLI("send", "/topic/orders", order, "--property", "total=50")
			equal(t, server.await(3)[2].HTML, "<p>edited</p>")

			hub.Configure(strings.Replace(config, "password: secret", "password: wrong", 1))
			if result := hubtest.Run(t, hub.Command("check", "--connect", hub.ConfigFile())); result.Code != 1 || !strings.Contains(result.Stdout+result.Stderr, "535") {
				t.Errorf("check --connect with a wrong password gave %+v", result)
			}
		})
	}
}

// The provider revokes each refresh token that it replaces, so only the stored one works after a kill.
func TestXOAUTH2OutlivesTheConfiguredRefreshToken(t *testing.T) {
	ca, address, provider := hubtest.NewCA(t), hubtest.FreeAddr(t), oauthtest.Start(t)
	cert, login := ca.Server(), provider.RefreshToken()
	server := startMailServer(t, address, "starttls", cert.CertFile, cert.KeyFile)
	hub := hubtest.Start(t, fmt.Sprintf(`
flows:
  out:
    from: /queue/out
    to:
      url: smtp://%s
      ca_file: %q
      user: shop
      oauth: {token_url: %q, client_id: %s, client_secret: %s, refresh_token: %s}
      sender: shop@example.org
      recipients: a@example.org
`, address, ca.CertFile, login.TokenURL, login.ClientID, login.ClientSecret, login.RefreshToken))
	hub.CLI("send", "out", "before")
	server.await(1)
	hub.Kill()
	hub.Start()
	hub.CLI("send", "out", "after")
	server.AwaitLog(`"text": "after`)
	equal(t, provider.Issued(), 2)
}

func TestMailSurvivesAnOutageStopsAndKills(t *testing.T) {
	const total = 600
	address := hubtest.FreeAddr(t)
	hub := hubtest.Start(t, `
queues: {out: {max_deliveries: 1}}
flows:
  out:
    from: /queue/out
    retry: 100ms
    rate: 200
    to: {url: "smtp://`+address+`", sender: hub@example.org, recipients: a@example.org, subject: "{{body}}"}
`)
	ch := channel(t, hub)
	if err := ch.Tx(); err != nil {
		t.Fatal(err)
	}
	for i := range total {
		if err := ch.Publish("", "out", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(strconv.Itoa(i))}); err != nil {
			t.Fatal(err)
		}
	}
	if err := ch.TxCommit(); err != nil {
		t.Fatal(err)
	}
	hub.AwaitLog("connection refused")
	server := startMailServer(t, address, "none")
	for _, n := range []int{20, 60, 100} {
		server.await(n)
		hub.Restart()
	}
	for i, m := range server.await(150) {
		if m.Subject != strconv.Itoa(i) {
			t.Fatalf("after graceful stops, mail %d is number %s", i, m.Subject)
		}
	}
	for _, n := range []int{200, 300, 400} {
		server.await(n)
		hub.Kill()
		hub.Start()
	}
	hub.Await("the queue to empty", func() bool { return backlog(t, hub, "out") == 0 })
	server.AwaitLog(fmt.Sprintf(`"subject": "%d"`, total-1))

	ids := map[string]string{}
	for _, m := range server.mails() {
		if id, repeat := ids[m.Subject]; repeat && id != m.ID || !repeat && m.Subject != strconv.Itoa(len(ids)) {
			t.Fatalf("mail %s came out of order, or again with another Message-ID", m.Subject)
		}
		ids[m.Subject] = m.ID
	}
	equal(t, len(ids), total)
}
