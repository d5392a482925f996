//go:build interop

package mail_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/integration/dovecot"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

// status asks the API, which is quick enough to time a kill by.
func status(t *testing.T, hub *hubtest.Hub, name string) flow.Status {
	t.Helper()
	response, err := http.Get("http://guest:guest@" + hub.Addr("http") + api.Prefix + "/status")
	hubtest.Must(t, err)
	defer response.Body.Close()
	var all struct{ Flows []flow.Status }
	hubtest.Must(t, json.NewDecoder(response.Body).Decode(&all))
	return all.Flows[slices.IndexFunc(all.Flows, func(f flow.Status) bool { return f.Name == name })]
}

// poll returns once a poll that began after the call has ended.
func poll(t *testing.T, hub *hubtest.Hub, name string) {
	t.Helper()
	for range 2 {
		before := status(t, hub, name).Polls
		hub.CLI("flow", "run", name)
		hub.Await("a poll", func() bool { return status(t, hub, name).Polls > before })
	}
}

type received struct {
	Properties struct {
		Subject string `json:"mail_subject"`
		File    string `json:"file_name"`
	}
	Body   string
	Binary []byte `json:"body_base64"`
}

// receive waits for n messages, and with n of 0 takes what is there.
func receive(t *testing.T, hub *hubtest.Hub, queue string, n int) (messages []received) {
	t.Helper()
	wait := "1m"
	if n == 0 {
		wait = "0s"
	}
	for line := range strings.Lines(hub.CLI("receive", queue, "--json", "--count", fmt.Sprint(n), "--wait", wait)) {
		var m received
		hubtest.Must(t, json.Unmarshal([]byte(line), &m))
		m.Body += string(m.Binary)
		messages = append(messages, m)
	}
	if len(messages) < n {
		t.Fatalf("%s: %d of %d messages came", queue, len(messages), n)
	}
	return messages
}

// expect empties the queue of the flow with that name, which must hold these raw mails, each once.
func expect(t *testing.T, hub *hubtest.Hub, name string, mails ...string) {
	t.Helper()
	messages := receive(t, hub, name, len(mails))
	poll(t, hub, name)
	var got []string
	for _, m := range append(messages, receive(t, hub, name, 0)...) {
		got = append(got, m.Body)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(mails))) {
		t.Fatalf("%s: %d messages for %d mails, or a damaged one: %.60q", name, len(got), len(mails), got[:min(len(got), 5)])
	}
}

func plain(subject, text string) string {
	return "From: a@example.org\r\nSubject: " + subject + "\r\n\r\n" + text + "\r\n"
}

func TestMailComesFromDovecot(t *testing.T) {
	for _, test := range []struct {
		scheme, after string
		left          int
	}{
		{"imap", "keep", 5}, {"imaps", "delete", 1}, {"imap", "move, move_to: Reçus", 1}, {"pop3", "keep", 5}, {"pop3s", "delete", 1},
	} {
		t.Run(test.scheme+" "+test.after, func(t *testing.T) {
			t.Parallel()
			server := dovecot.Start(t)
			mails := []string{plain("dots", ".\r\n..\r\n.x"), plain("large", strings.Repeat("caf\xe9\r\n", 100_000))}
			const junk = "not a mail\r\n"
			server.Deliver("billing", mails[0], plain("huge", strings.Repeat("x\r\n", 1<<20)), junk, mails[1])
			config := fmt.Sprintf(`
limits: {max_message_size: 1MiB}
flows:
  in: {to: /queue/in, from: {%s, starttls: required, emit: raw, every: 1h, after: %s}}
`, server.Settings(test.scheme, "billing"), test.after)

			hub := hubtest.New(t, strings.Replace(config, dovecot.Password, "wrong", 1))
			if result := hubtest.Run(t, hub.Command("check", "--connect", hub.ConfigFile())); result.Code != 1 || !strings.Contains(result.Stderr, "refused the login of billing") {
				t.Errorf("with a wrong password, check --connect gave %+v", result)
			}
			hub.Configure(config)
			hub.CLI("check", "--connect", hub.ConfigFile())
			hub.Start()
			expect(t, hub, "in", mails...)
			if dead := receive(t, hub, "dead", 1)[0]; dead.Body != junk {
				t.Errorf("the dead letter is %q", dead.Body)
			}

			hub.Stop()
			server.Deliver("billing", mails[0])
			hub.Start()
			expect(t, hub, "in", mails[0])
			if s := status(t, hub, "in"); s.SetAside != 1 || !strings.Contains(s.Error, "limits.max_message_size") {
				t.Errorf("the flow is %+v", s)
			}
			left := server.Files("billing", "")
			if len(left) != test.left || test.scheme == "imap" && slices.ContainsFunc(left, seen) {
				t.Errorf("the inbox holds %q", left)
			}
			if moved := server.Files("billing", ".Re&AOc-us"); strings.HasPrefix(test.after, "move") && len(moved) != 4 {
				t.Errorf("moved %q", moved)
			}
		})
	}
}

func seen(file string) bool { return strings.HasSuffix(file, "S") }

func TestIdleBringsMailAndARestartFetchesNothingAgain(t *testing.T) {
	t.Parallel()
	server := dovecot.Start(t)
	server.Deliver("billing", plain("one", ""))
	hub := hubtest.Start(t, fmt.Sprintf("flows: {in: {to: /queue/in, from: {%s, emit: raw, every: 1h, continuous: true}}}", server.Settings("imaps", "billing")))
	expect(t, hub, "in", plain("one", ""))
	server.Deliver("billing", plain("two", ""))
	expect(t, hub, "in", plain("two", ""))
	hub.Restart()
	expect(t, hub, "in")
	hub.Stop()
	if bodies := server.Bodies("billing", 2); bodies[0] != 2 || slices.Max(bodies[1:]) != 0 {
		t.Errorf("the sessions fetched %v bodies", bodies)
	}
}

func TestAMailThatDovecotCannotReadBlocksNoOther(t *testing.T) {
	t.Parallel()
	server := dovecot.Start(t)
	mails := []string{plain("one", ""), plain("two", ""), plain("three", "")}
	hub := hubtest.New(t, fmt.Sprintf(`
flows:
  imap: {to: /queue/imap, from: {%s, emit: raw}}
  pop3: {to: /queue/pop3, from: {%s, emit: raw}}
`, server.Settings("imap", "imap"), server.Settings("pop3", "pop3")))
	for _, name := range []string{"imap", "pop3"} {
		server.Deliver(name, mails...)
		// With both sizes in its name, the file is listed without being opened.
		file := server.Files(name, "")[1]
		hubtest.Must(t, os.Chmod(file, 0))
		hubtest.Must(t, os.Rename(file, fmt.Sprint(file, ",W=", len(mails[1]))))
	}
	hub.Start()
	for _, name := range []string{"imap", "pop3"} {
		expect(t, hub, name, mails[0], mails[2])
		if s := status(t, hub, name); s.SetAside != 1 {
			t.Errorf("the flow is %+v", s)
		}
	}
}

// Mail comes in waves, and each kill follows a wave's first or last mail being
// stored, so that the kills fall in the midst of fetching, storing and clearing.
func TestAThousandMailsArriveOnceThroughTwentyKills(t *testing.T) {
	t.Parallel()
	const kills, wave = 20, 50
	server := dovecot.Start(t)
	names := []string{"delete", "move", "pop3", "keep"}
	// A low threshold makes a wave many commits.
	const rest = "emit: raw, every: 20ms}, unstored: {high: 2}}"
	hub := hubtest.New(t, fmt.Sprintf(`
flows:
  delete: {to: /queue/delete, from: {%[1]s, after: delete, %[5]s
  move: {to: /queue/move, from: {%[2]s, after: move, move_to: Done, %[5]s
  pop3: {to: /queue/pop3, from: {%[3]s, after: delete, %[5]s
  keep: {to: /queue/keep, from: {%[4]s, %[5]s
`, server.Settings("imap", "delete"), server.Settings("imap", "move"), server.Settings("pop3", "pop3"), server.Settings("imap", "keep"), rest))

	random := rand.New(rand.NewPCG(1, 2))
	var mails []string
	for kill := range kills {
		for range wave {
			mails = append(mails, plain(fmt.Sprint(len(mails)), strings.Repeat("text\r\n", random.IntN(2000))))
		}
		for _, name := range names {
			server.Deliver(name, mails[kill*wave:]...)
		}
		hub.Start()
		var stored uint64
		hub.Await("mail to be taken", func() bool {
			stored = status(t, hub, names[kill%4]).Messages
			return stored > 0 && kill%3 > 0 || stored >= wave
		})
		time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
		hub.Kill()
		t.Logf("killed soon after %s had stored %d", names[kill%4], stored)
	}
	hub.Start()
	for _, name := range names {
		expect(t, hub, name, mails...)
		if left := server.Files(name, ""); name != "keep" && len(left) > 0 {
			t.Errorf("%s: %d mails were left", name, len(left))
		}
	}
	// A killed hub's MOVE may still be running when the next one repeats it.
	if moved := server.Files("move", ".Done"); len(moved) < len(mails) {
		t.Errorf("%d mails were moved", len(moved))
	}
}

func TestTheInvoicesExample(t *testing.T) {
	t.Parallel()
	server := dovecot.Start(t)
	const pdf = "%PDF-1.7\n\x00\xff\r\n"
	server.Deliver("billing", plain("Newsletter", ""),
		"Subject: =?iso-8859-1?Q?Rechnung_f=FCr_Mai?=\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nAnbei.\r\n"+
			"--b\r\nContent-Type: application/pdf; name=Mai.PDF\r\nContent-Transfer-Encoding: base64\r\n\r\n"+base64.StdEncoding.EncodeToString([]byte(pdf))+"\r\n--b--\r\n")
	config, err := os.ReadFile(filepath.Join(hubtest.Root(t), "examples", "invoices-from-mail.yaml"))
	hubtest.Must(t, err)
	hub := hubtest.New(t, string(config))
	hub.Env = []string{"IMAP_URL=imaps://billing@" + server.Addr("imaps") + "/INBOX", "IMAP_PASSWORD=" + dovecot.Password, "SSL_CERT_FILE=" + server.CAFile}
	hub.Start()
	if m := receive(t, hub, "invoices", 1)[0]; m.Body != pdf || m.Properties.File != "Mai.PDF" || m.Properties.Subject != "Rechnung für Mai" {
		t.Errorf("got %+v", m)
	}
	poll(t, hub, "invoices")
	if left, moved := server.Files("billing", ""), server.Files("billing", ".Imported"); len(left) != 1 || seen(left[0]) || len(moved) != 1 {
		t.Errorf("left %q and moved %q", left, moved)
	}
}

func TestSmtplibDeliversToAMailbox(t *testing.T) {
	t.Parallel()
	ca := hubtest.NewCA(t)
	cert := ca.Server()
	hub := hubtest.Start(t, fmt.Sprintf(`
limits: {max_message_size: 1MiB}
listen:
  smtp:
    - {address: "${ADDR_SMTP}", starttls: %[1]s}
    - {address: "${ADDR_SMTPS}", tls: %[1]s}
smtp: {require_tls: true}
mailboxes:
  "orders@*": /queue/orders
`, fmt.Sprintf("{cert_file: %q, key_file: %q}", cert.CertFile, cert.KeyFile)))
	hubtest.Output(t, exec.Command("/usr/bin/python3", "testdata/send.py", ca.CertFile, hub.Addr("smtp"), hub.Addr("smtps")))
	hub.Kill()
	hub.Start()

	messages := receive(t, hub, "orders", 0)
	if len(messages) != 3 {
		t.Fatalf("got %d messages", len(messages))
	}
	var pdf []byte
	for b := range 256 {
		pdf = append(pdf, byte(b))
	}
	for i, m := range messages {
		var got struct {
			Subject, From, Text string
			Attachments         []struct {
				Name string
				Data []byte
			}
		}
		hubtest.Must(t, json.Unmarshal([]byte(m.Body), &got))
		if got.Subject != fmt.Sprint("Bestellung №", i+1) || got.From != "zoe@example.org" || got.Text != "Grüße\n.\n..\n" || len(got.Attachments) != 1 ||
			got.Attachments[0].Name != strings.Repeat("reçu 日本語 ", 8)+".pdf" || !bytes.Equal(got.Attachments[0].Data, pdf) {
			t.Errorf("got %s", m.Body)
		}
	}
}

func TestWithoutUIDPLUSMailThatOthersHaveFlaggedStays(t *testing.T) {
	for _, after := range []string{"delete", "move, move_to: Done"} {
		t.Run(after, func(t *testing.T) {
			t.Parallel()
			server := dovecot.Start(t, "imap_capability = IMAP4rev1")
			server.Deliver("billing", plain("theirs", ""), plain("ours", ""))
			theirs := server.Files("billing", "")[0]
			flagged := strings.Replace(theirs, "/new/", "/cur/", 1) + ":2,T"
			hubtest.Must(t, os.Rename(theirs, flagged))
			hub := hubtest.Start(t, fmt.Sprintf("flows: {in: {to: /queue/in, from: {%s, emit: raw, subject: ours, after: %s}}}", server.Settings("imap", "billing"), after))
			expect(t, hub, "in", plain("ours", ""))
			if left := server.Files("billing", ""); !slices.Equal(left, []string{flagged}) {
				t.Errorf("the inbox holds %q", left)
			}
		})
	}
}

func TestFoldersAreFoundUnderTheServersPrefix(t *testing.T) {
	t.Parallel()
	server := dovecot.Start(t, "namespace inbox {", "inbox = yes", "prefix = INBOX.", "}")
	server.Deliver("billing", plain("one", ""))
	flow := func(folder, moveTo string) string {
		settings := strings.Replace(server.Settings("imap", "billing"), `",`, "/"+folder+`",`, 1)
		return fmt.Sprintf("flows: {in: {to: /queue/in, from: {%s, emit: raw, after: move, move_to: %s}}}", settings, moveTo)
	}
	hub := hubtest.Start(t, "")
	for _, move := range [][2]string{{"INBOX", "Imported"}, {"Imported", "Archive"}} {
		hub.Configure(flow(move[0], move[1]))
		hub.Restart()
		expect(t, hub, "in", plain("one", ""))
		if moved := server.Files("billing", "."+move[1]); len(moved) != 1 {
			t.Fatalf("%s holds %q, and the flow is %+v", move[1], moved, status(t, hub, "in"))
		}
	}
	hub.Configure(flow("INBOX.Archive", "Archive"))
	hub.Restart()
	hub.Await("the fault", func() bool { return strings.Contains(status(t, hub, "in").Error, "by another name") })
}

func TestMailStaysAtDovecotWhileAStepFailsOnAll(t *testing.T) {
	for _, scheme := range []string{"imap", "pop3"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			server := dovecot.Start(t)
			for i := range 25 {
				server.Deliver("billing", plain(fmt.Sprint(i), ""))
			}
			hub := hubtest.Start(t, fmt.Sprintf(`flows: {in: {to: /queue/in, from: {%s, after: delete}, steps: [exec: ["false"]]}}`, server.Settings(scheme, "billing")))
			hub.Await("several tries", func() bool { return status(t, hub, "in").Failures > 2 })
			if left, s := len(server.Files("billing", "")), status(t, hub, "in"); left != 15 || !s.Holding {
				t.Fatalf("%d mails are left; the flow is %+v", left, s)
			}
			hub.CLI("flow", "dead-letter", "in")
			receive(t, hub, "dead", 25)
		})
	}
}

func TestMailWhoseFilesCannotBeOpenedKeepsTheFlowUnhealthyUntilItIsRemoved(t *testing.T) {
	const encrypted = "Subject: encrypted\r\nContent-Type: application/pkcs7-mime; smime-type=enveloped-data; name=smime.p7m\r\n" +
		"Content-Transfer-Encoding: base64\r\n\r\nMIAGCSqGSIb3DQEHA6CA\r\n"
	const invoice = "Subject: invoice\r\nContent-Type: application/pdf; name=7.pdf\r\n\r\n%PDF-1.4\r\n"
	for _, scheme := range []string{"imap", "pop3"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			server := dovecot.Start(t)
			server.Deliver("billing", encrypted)
			hub := hubtest.Start(t, fmt.Sprintf(`flows: {in: {to: /queue/in, from: {%s, after: delete, emit: attachments, attachment_name: "*.pdf"}}}`, server.Settings(scheme, "billing")))
			for range 2 {
				poll(t, hub, "in")
				server.Deliver("billing", invoice)
				poll(t, hub, "in")
				receive(t, hub, "in", 1)
				if s := status(t, hub, "in"); s.Healthy || !s.LastSuccess.IsZero() || s.LastMessage.IsZero() {
					t.Fatalf("the flow is %+v", s)
				}
				if health := hubtest.Run(t, hub.Command("health")); health.Code == 0 || !strings.Contains(health.Stdout+health.Stderr, "encrypted or damaged") {
					t.Fatalf("sluice health gives %+v", health)
				}
				hub.Restart()
			}

			poll(t, hub, "in")
			left := server.Files("billing", "")
			if len(left) != 1 {
				t.Fatalf("%d mails are left", len(left))
			}
			hubtest.Must(t, os.Remove(left[0]))
			poll(t, hub, "in")
			if s := status(t, hub, "in"); !s.Healthy || s.LastSuccess.IsZero() {
				t.Errorf("without that mail the flow is %+v", s)
			}
		})
	}
}
