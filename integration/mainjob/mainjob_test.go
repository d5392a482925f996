//go:build interop

// Package mainjob runs the example that the README walks through, with real clients.
package mainjob

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-smtp"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func startExample(t *testing.T, mailServer string) *hubtest.Hub {
	config, err := os.ReadFile(filepath.Join(hubtest.Root(t), "configs", "files-in-mail-out.yaml"))
	check(t, err)
	hub := hubtest.New(t, string(config))
	hub.Env = []string{"SMTP_URL=smtp://" + mailServer}
	check(t, os.Mkdir(filepath.Join(hub.Dir, "inbox"), 0o755))
	hub.Start()
	return hub
}

func TestDroppedFileReachesPika(t *testing.T) {
	t.Parallel()
	hub := startExample(t, hubtest.FreeAddr(t))
	const name = "reçu n°1 [scan].pdf"
	content := strings.Repeat("%PDF\x00\xff\r\n", 100_000)
	path := filepath.Join(hub.Dir, "inbox", name)
	hubtest.WriteFile(t, path, content)

	var got struct {
		Name string
		Size int
		Body []byte
	}
	printed := hubtest.Output(t, exec.Command("/usr/bin/python3", "testdata/consume.py", hub.AMQPURL()))
	check(t, json.Unmarshal([]byte(printed), &got))
	if got.Name != name || got.Size != len(content) || string(got.Body) != content {
		t.Errorf("pika got %q, with file_size %d and %d bytes; want %q and its %d bytes", got.Name, got.Size, len(got.Body), name, len(content))
	}
	hub.Await("the file to be deleted", func() bool {
		_, err := os.Stat(path)
		return errors.Is(err, os.ErrNotExist)
	})
	awaitEmpty(t, hub, "/queue/files")
	hub.Stop()
}

const (
	recipient = "zoe@example.org"
	subject   = "Commande n° 42: expédiée"
	text      = "Bonjour Zoé,\n.\nvotre colis est parti."
)

func sendFromPHP(t *testing.T, hub *hubtest.Hub) {
	hubtest.Output(t, exec.Command("php", "testdata/send.php", hub.Addr("stomp"), recipient, subject, text))
}

func TestMessageFromPHPLeavesAsMail(t *testing.T) {
	t.Parallel()
	addr := hubtest.FreeAddr(t)
	mails := serveMail(t, addr)
	hub := startExample(t, addr)
	sendFromPHP(t, hub)
	expectOneMail(t, hub, mails)
}

func TestMailOutlastsAnAbsentServerAndAKill(t *testing.T) {
	t.Parallel()
	addr := hubtest.FreeAddr(t)
	hub := startExample(t, addr)
	sendFromPHP(t, hub)
	hub.Kill()
	mails := serveMail(t, addr)
	hub.Start()
	expectOneMail(t, hub, mails)
}

func expectOneMail(t *testing.T, hub *hubtest.Hub, mails <-chan envelope) {
	hub.Await("a mail", func() bool { return len(mails) > 0 })
	awaitEmpty(t, hub, "/queue/mail")
	hub.Stop()
	if len(mails) != 1 {
		t.Errorf("%d mails were sent", len(mails))
	}
	got := <-mails
	if got.from != "hub@example.org" || !slices.Equal(got.to, []string{recipient}) {
		t.Errorf("the mail went from %s to %v", got.from, got.to)
	}
	reader, err := mail.CreateReader(strings.NewReader(got.data))
	check(t, err)
	gotSubject, err := reader.Header.Subject()
	check(t, err)
	part, err := reader.NextPart()
	check(t, err)
	body, err := io.ReadAll(part.Body)
	check(t, err)
	if gotText := strings.TrimSpace(strings.ReplaceAll(string(body), "\r\n", "\n")); gotSubject != subject || gotText != text {
		t.Errorf("the mail has subject %q and text %q:\n%s", gotSubject, gotText, got.data)
	}
}

func awaitEmpty(t *testing.T, hub *hubtest.Hub, queue string) {
	type destination struct {
		Name           string
		Ready, Pending int
	}
	hub.Await(queue+" to be empty", func() bool {
		var status struct{ Destinations []destination }
		check(t, json.Unmarshal([]byte(hub.CLI("status", "--json")), &status))
		return slices.Contains(status.Destinations, destination{Name: queue})
	})
}

type envelope struct {
	from string
	to   []string
	data string
}

func serveMail(t *testing.T, addr string) <-chan envelope {
	mails := make(chan envelope, 100)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{mails: mails}, nil }))
	listener, err := net.Listen("tcp", addr)
	check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return mails
}

type session struct {
	envelope
	mails chan<- envelope
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	s.from = from
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err == nil {
		s.data = string(data)
		s.mails <- s.envelope
	}
	return err
}

func (s *session) Reset()        { s.envelope = envelope{} }
func (s *session) Logout() error { return nil }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
