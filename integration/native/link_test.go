//go:build interop

package native

import (
	"crypto/tls"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// The test's own clients live through the same kills as the link, and so can
// themselves repeat or lose nothing.
func TestALinkIsExactlyOnceThroughCutsAndKills(t *testing.T) {
	const rounds, each = 8, 6000
	for _, direction := range []string{"push", "pull"} {
		t.Run(direction, func(t *testing.T) {
			ctx, far := patience(t), hubtest.Start(t, "")
			link := sinktest.NewProxy(t, far.Addr("native"))
			remote := fmt.Sprintf(`{url: "sluice://guest:guest@%s", destination: /queue/sales}`, link.Addr)
			flow := "from: /queue/sales, retry: 50ms, to: " + remote
			if direction == "pull" {
				flow = "to: /queue/sales, from: " + remote
			}
			from, to := hubtest.Start(t, "flows: {link: {"+flow+"}}"), far
			if direction == "pull" {
				from, to = to, from
			}

			sender, watcher := dial(t, from, nil), dial(t, to, nil)
			arrived := func(n int) bool {
				for _, err := range watcher.Browse(ctx, "sales", "n = "+strconv.Itoa(n)) {
					return err == nil
				}
				return false
			}
			filler := strings.Repeat(" ", 500)
			for round := range rounds {
				for i := range each {
					m := client.Text(strconv.Itoa(round*each+i) + filler)
					m.ID = "the same for all"
					m.Properties.Set("n", message.Int(int64(round*each+i)))
					hubtest.Must(t, sender.Post(ctx, "sales", m, nil))
				}
				hubtest.Eventually(t, "the round is under way", func() bool { return arrived(round * each) })
				switch round % 4 {
				case 0:
					link.SetDown(true)
					link.SetDown(false)
					link.CutAfter(3000)
				case 1:
					from.Kill()
					from.Start()
				case 2:
					to.Kill()
					to.Start()
				case 3:
					far.Restart()
				}
			}
			hubtest.Must(t, sender.Send(ctx, "sales", client.Text("end")))

			sales, err := watcher.Subscribe(ctx, "sales", nil)
			hubtest.Must(t, err)
			for n := range rounds*each + 1 {
				d, err := sales.Next(ctx)
				hubtest.Must(t, err)
				if got := strings.TrimSpace(string(d.Body)); got != strconv.Itoa(n) && (n < rounds*each || got != "end") {
					t.Fatalf("message %d is %s", n, got)
				}
			}
		})
	}
}

func TestALinkAndAClientOverTLS(t *testing.T) {
	ctx, ca := patience(t), hubtest.NewCA(t)
	server, branch := ca.Server(), ca.Client("branch")
	far := hubtest.Start(t, fmt.Sprintf(`
listen: {native: {address: "${ADDR_NATIVE}", tls: {cert_file: %q, key_file: %q, client_ca_file: %q}}}
users: {branch: {read: ["/topic/*"], write: ["/topic/*"]}}`, server.CertFile, server.KeyFile, ca.CertFile))
	near := hubtest.Start(t, fmt.Sprintf(`
flows: {link: {from: /topic/#, to: {url: "sluices://%s", ca_file: %q, cert_file: %q, key_file: %q}}}`,
		far.Addr("native"), ca.CertFile, branch.CertFile, branch.KeyFile))

	c, err := client.Dial(ctx, "sluices://"+far.Addr("native"), &client.Options{TLS: &tls.Config{RootCAs: ca.Pool(), Certificates: []tls.Certificate{branch.TLS}}})
	hubtest.Must(t, err)
	defer c.Close()
	alerts, err := c.Subscribe(ctx, "/topic/alerts.*", nil)
	hubtest.Must(t, err)
	for _, body := range []string{"once", "a repeat"} {
		near.CLI("send", "/topic/alerts.disk", body, "--dedup-key", "k")
	}
	near.CLI("send", "/topic/alerts.disk", "next")
	for _, want := range []string{"once", "next"} {
		d, err := alerts.Next(ctx)
		hubtest.Must(t, err)
		if string(d.Body) != want || d.Sender != "branch" || d.Destination.Key != "alerts.disk" {
			t.Errorf("got %q from %q at %s, want %q", d.Body, d.Sender, d.Destination, want)
		}
	}
	if _, err := client.Dial(ctx, "sluice://"+far.Addr("native"), nil); err == nil || !strings.Contains(err.Error(), "sluices:") {
		t.Errorf("without TLS the error is %v", err)
	}
}

func TestAClientWrittenFromTheSpecification(t *testing.T) {
	hub := hubtest.Start(t, "")
	got := hubtest.Output(t, exec.Command("/usr/bin/python3", "testdata/client.py", hub.Addr("native")))
	if want := "jobs guest n=-7 hello\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if left := waiting(t, dial(t, hub, nil), "jobs"); len(left) > 0 {
		t.Errorf("the queue still has %q", left)
	}
}
