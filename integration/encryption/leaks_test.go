package encryption

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/smtp"
	"net/textproto"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// leaky has a queue for each way in which a message's text could get out. The first
// verb is the key of them all, the second an HTTP server and the third a mail server.
const leaky = users + `
log: {level: debug}
listen: {smtp: "${ADDR_SMTP}"}
mailboxes:
  "mail*": /queue/s.mail
  "scans*": {to: /queue/s.scans, emit: attachments}
queues:
  "s.*": {encrypt: %[1]s, track: {for: 1h}, audit: {for: 1h}, owner: clerk}
  s.derive:
    steps:
      - properties: {set: {name: "{{json.name}}", JMSXGroupID: "{{json.name}}"}}
  s.crash: {steps: [{exec: [sh, crash.sh], on_reject: dead-letter}]}
  s.stray: {steps: [{exec: [cat], on_reject: dead-letter}]}
  s.strict: {steps: [transform: {jq: "error(.name)"}]}
flows:
  refused: {from: /queue/s.refused, to: "%[2]s/400"}
  deferred: {from: /queue/s.deferred, to: "%[2]s/503"}
  garbled: {from: /queue/s.garbled, to: "%[2]s/garbled"}
  template: {from: /queue/s.template, to: {url: "%[2]s/400", body: "{{index json.list json.name}}{{call json.name}}"}}
  name: {from: /queue/s.name, to: {url: "file:out", name: "../{{json.name}}"}}
  mailed: {from: /queue/s.mailed, to: {url: "smtp://%[3]s", sender: hub@example.org, recipients: ["{{json.name}}@example.org", ok@example.org]}}
  polled: {from: "%[2]s/garbled", to: /queue/s.polled}
  scraped: {from: "prometheus+%[2]s/200", to: /queue/s.scraped}
`

// echo repeats a request in its answer, which has the status in the path or else is not HTTP.
func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if len(body) == 0 {
		body = []byte("figure " + marker + "\n")
	}
	var status int
	if _, err := fmt.Sscanf(r.URL.Path, "/%d", &status); err == nil {
		w.WriteHeader(status)
		_, _ = w.Write(body)
	} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		fmt.Fprintf(conn, "%s\r\n\r\n", body)
		conn.Close()
	}
}

// echoingMailServer refuses a recipient that has the marker, and repeats it.
func echoingMailServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	hubtest.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			text := textproto.NewConn(conn)
			for reply := "220 hello"; text.PrintfLine("%s", reply) == nil; {
				line, err := text.ReadLine()
				if err != nil {
					break
				}
				reply = "250 ok"
				if strings.Contains(line, marker) {
					reply = "550 no " + line
				} else if line == "DATA" && text.PrintfLine("354 go on") == nil {
					_, _ = text.ReadDotBytes()
				}
			}
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

const body = `{"name":"` + marker + `","list":[]}`

// plant sends the marker down every way, and waits until all have failed.
func plant(t *testing.T, key string) *hubtest.Hub {
	web := httptest.NewServer(http.HandlerFunc(echo))
	t.Cleanup(web.Close)
	hub := hubtest.New(t, keys(true)+fmt.Sprintf(leaky, key, web.URL, echoingMailServer(t)))
	hubtest.WriteFile(t, filepath.Join(hub.Dir, "crash.sh"), `read line; echo "Traceback: $line" >&2; exit 3`)
	hub.Start()
	for _, queue := range []string{"derive", "crash", "stray", "refused", "deferred", "garbled", "template", "name", "mailed"} {
		hub.CLI("send", "s."+queue, body)
	}
	hubtest.Contains(t, hubtest.Run(t, hub.Command("send", "s.strict", body)).Stderr, marker)

	mail := func(to string) error {
		return smtp.SendMail(hub.Addr("smtp"), nil, marker+"@example.org", []string{to + marker + "@example.org"}, []byte("Subject: "+marker+"\r\n\r\ntext\r\n"))
	}
	hubtest.Must(t, mail("mail"))
	hubtest.Contains(t, fmt.Sprint(mail("scans")), "takes only attachments")

	hubtest.Eventually(t, "every flow has failed", func() bool {
		return strings.Count(get(t, hub, "eye", "/api/v1/flows"), `"last_error":`) == 8
	})
	hub.CLI("copy", "s.derive", "s.strict")
	hub.CLI("copy", "s.mail", "dead")
	hub.CLI("copy", "dead", "spare", "--selector", "mail_subject = '"+marker+"'")
	return hub
}

func TestAnEncryptedMessagesTextIsOnlyForItsReaders(t *testing.T) {
	t.Parallel()
	hub := plant(t, "new")
	for _, user := range []string{"eye", "clerk"} {
		for _, path := range strings.Fields(`status overview flows changes destinations connections consumers producers transactions samples
			encryption records journeys messages messages?destination=dead messages/export?destination=dead
			records/audit/messages?destination=s.derive records/audit/messages?destination=s.mail`) {
			wantNoMarker(t, user+"'s "+path, get(t, hub, user, "/api/v1/"+path))
		}
		wantNoMarker(t, "the metrics", get(t, hub, user, "/metrics"))
	}
	wantNoMarker(t, "the log", hub.Log())
	wantNoneStored(t, hub, isInClear)

	hubtest.Contains(t, get(t, hub, "eye", "/api/v1/flows"), "was refused for good: 127.0.0.1", "answered 400 Bad Request", "was put off", "answered 503",
		"could not be sent", "cannot be filled in", "no valid file name", "sent to 1 of 2 recipients", "answered 550", "does not give Prometheus text")
	hubtest.Contains(t, hub.Log(), "mail refused", "554 5.6.0", "exit status 3")
	hubtest.Contains(t, get(t, hub, "clerk", "/api/v1/records/audit/messages?destination=s.mail"), `"withheld"`)
	hubtest.Contains(t, get(t, hub, "guest", "/api/v1/messages?destination=dead"),
		"Traceback: {", `400 Bad Request: {\"name\":\"`+marker, "550 no RCPT", `"mail_subject":"`+marker)
	hubtest.Contains(t, hub.CLI("export", "s.derive", "--selector", "name = '"+marker+"'"), "JMSXGroupID")
}

func TestAPlainMessagesErrorsAreShownWhole(t *testing.T) {
	t.Parallel()
	hub := plant(t, "off")
	if flows := get(t, hub, "eye", "/api/v1/flows"); strings.Contains(flows, "withheld") || strings.Count(flows, marker) < 8 {
		t.Errorf("the flows are %s", flows)
	}
	hub.AwaitLog("Traceback")
	hubtest.Contains(t, hub.Log(), "from="+marker, "mail_subject = '"+marker)
}
