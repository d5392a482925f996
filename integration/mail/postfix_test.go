//go:build interop

package mail_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A postfix listens on loopback and reaches no other machine. It discards mail for
// u*@example.org, and knows no other user there.
type postfix struct {
	*hubtest.Process
	addr string
}

const postfixMain = `
compatibility_level = 3.6
queue_directory = {dir}/queue
data_directory = {dir}/data
maillog_file = /dev/stdout
myhostname = mx.example.org
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mydestination = example.org
alias_maps =
local_recipient_maps = regexp:{ {/^u/ known} }
local_transport = discard
default_transport = discard
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
smtpd_error_sleep_time = 0
`

const postfixMaster = `
{addr} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
smtp unix - - n - - smtp
error unix - - n - - error
discard unix - - n - - discard
postlog unix-dgram n - n - 1 postlogd
`

func asRoot(command ...string) *exec.Cmd {
	if os.Getuid() != 0 {
		command = slices.Insert(command, 0, "sudo")
	}
	return exec.Command(command[0], command[1:]...)
}

// startPostfix takes further lines of main.cf.
func startPostfix(t *testing.T, settings ...string) *postfix {
	// Not t.TempDir, which is closed to other users and too long for a socket's path.
	dir, err := os.MkdirTemp("", "postfix")
	hubtest.Must(t, err)
	t.Cleanup(func() { hubtest.Output(t, asRoot("rm", "-r", dir)) })
	hubtest.Must(t, os.Chmod(dir, 0o755))
	hubtest.Must(t, os.Mkdir(filepath.Join(dir, "queue"), 0o755))
	p := &postfix{addr: hubtest.FreeAddr(t)}
	fill := strings.NewReplacer("{dir}", dir, "{addr}", p.addr).Replace
	hubtest.WriteFile(t, filepath.Join(dir, "main.cf"), fill(postfixMain)+strings.Join(settings, "\n")+"\n")
	hubtest.WriteFile(t, filepath.Join(dir, "master.cf"), fill(postfixMaster))
	hubtest.Output(t, asRoot("/usr/sbin/postfix", "-c", dir, "check")) // makes the queue's folders
	p.Process = hubtest.Spawn(t, asRoot("/usr/lib/postfix/sbin/master", "-c", dir, "-d", "-s"))
	t.Cleanup(func() { p.Terminate() })
	p.AwaitPort(p.addr)
	return p
}

var sentTo = regexp.MustCompile(`to=<([^>]*)>.* status=sent`)

// expect waits until Postfix has delivered to these recipients, each once, and to no other.
func (p *postfix) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	p.Await("the deliveries", func() bool {
		got = nil
		for _, match := range sentTo.FindAllStringSubmatch(p.Log(), -1) {
			got = append(got, match[1])
		}
		return len(got) >= len(want)
	})
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("Postfix delivered to %q, want %q", got, want)
	}
}

func (p *postfix) flow() string {
	return fmt.Sprintf(`flows: {out: {from: /queue/out, to: {url: "smtp://%s", sender: hub@example.net, recipients: "{{body}}"}}}`, p.addr)
}

func addresses(prefix string, n int) (list []string) {
	for i := range n {
		list = append(list, fmt.Sprintf("%s%02d@example.org", prefix, i))
	}
	return list
}

func TestUnknownRecipientsDoNotBlockAFlowToPostfix(t *testing.T) {
	t.Parallel()
	server := startPostfix(t)
	hub := hubtest.Start(t, server.flow())
	known := addresses("u", 3)
	hub.CLI("send", "out", strings.Join(slices.Concat(known[:1], addresses("nobody", 45), known[1:2]), ", "))
	hub.CLI("send", "out", known[2])
	hub.AwaitEmpty("/queue/out")
	server.expect(t, known...)
	hubtest.Contains(t, server.Log(), "too many errors")
	hubtest.Contains(t, hub.CLI("receive", "dead", "--json", "--count", "1"), "sent to 2 of 47 recipients", "User unknown")
}

func TestPostfixsLimitOnRecipientsLosesNone(t *testing.T) {
	t.Parallel()
	// With so small an overshoot, the recipients past the limit count as errors.
	server := startPostfix(t, "smtpd_recipient_limit = 5", "smtpd_recipient_overshoot_limit = 1")
	hub := hubtest.Start(t, server.flow())
	hub.CLI("send", "out", strings.Join(addresses("u", 60), ", "))
	hub.AwaitEmpty("/queue/out")
	server.expect(t, addresses("u", 60)...)
}

func TestPostfixsRefusalOfTheHubDeadLettersNothing(t *testing.T) {
	for want, setting := range map[string]string{
		"550 5.4.5":               "smtpd_data_restrictions = check_client_access static:{550 5.4.5 Come back tomorrow}",
		"Client host rejected":    "smtpd_client_restrictions = reject",
		"Sender address rejected": "smtpd_sender_restrictions = reject",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			hub := hubtest.Start(t, startPostfix(t, setting).flow())
			hub.CLI("send", "out", "u@example.org")
			hub.Await("a second attempt", func() bool { return status(t, hub, "out").Failures >= 2 })
			hubtest.Contains(t, status(t, hub, "out").Error, want)
			hub.CLI("flow", "stop", "out")
			if got := receive(t, hub, "out", 1)[0]; got.Body != "u@example.org" {
				t.Errorf("the queue holds %+v", got)
			}
		})
	}
}

func TestPostfixsBounceNamesTheRecipientAndTheMail(t *testing.T) {
	t.Parallel()
	hub := hubtest.New(t, `listen: {smtp: "${ADDR_SMTP}"}`)
	// Postfix hands the mail to the hub, which has no such mailbox, and then the bounce.
	toHub := "smtp:[" + strings.Replace(hub.Addr("smtp"), ":", "]:", 1)
	server := startPostfix(t, "local_transport = "+toHub, "default_transport = "+toHub)
	hub.Configure(`listen: {smtp: "${ADDR_SMTP}"}` + "\nmailboxes: {hub@example.net: /queue/bounces}\n" + server.flow())
	hub.Start()
	hub.CLI("send", "out", "u@example.org")
	var bounce struct{ Properties map[string]string }
	hubtest.Must(t, json.Unmarshal([]byte(hub.CLI("receive", "bounces", "--json", "--count", "1", "--wait", "1m")), &bounce))
	got := bounce.Properties
	if got["mail_bounce_recipient"] != "u@example.org" || got["mail_bounce_status"] != "5.1.1" || !strings.HasSuffix(got["mail_bounce_message_id"], "@example.net>") {
		t.Errorf("the bounce has %v", got)
	}
}
