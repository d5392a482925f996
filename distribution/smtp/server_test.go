package smtp_test

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"io"
	"log"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	gosmtp "github.com/emersion/go-smtp"

	"github.com/sluicemq/sluice/distribution/smtp"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

const password = "s3cret-word"

// A server refuses for good any address that starts with "nobody", and for now,
// while busy, any that starts with "grey".
type server struct {
	tls           *tls.Config
	implicit      bool
	mechanisms    []string
	provider      *oauthtest.Provider
	maxRecipients int
	// refuse, if set, is asked first. command is MAIL, RCPT or DATA, and accepted
	// counts the mail's recipients so far.
	refuse func(command, address string, accepted int) error

	addr string

	mu    sync.Mutex
	busy  bool
	mails []received
}

type received struct {
	user, from string
	to         []string
	secure     bool
	raw        []byte
}

func (s *server) start(t *testing.T) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s.addr = listener.Addr().String()
	if s.implicit {
		listener = tls.NewListener(listener, s.tls)
	}
	inner := gosmtp.NewServer(gosmtp.BackendFunc(func(c *gosmtp.Conn) (gosmtp.Session, error) {
		_, secure := c.TLSConnectionState()
		return &session{server: s, secure: secure}, nil
	}))
	inner.TLSConfig, inner.AllowInsecureAuth, inner.MaxRecipients = s.tls, true, s.maxRecipients
	inner.MaxMessageBytes = 2 << 20
	inner.ErrorLog = log.New(io.Discard, "", 0)
	go func() { _ = inner.Serve(listener) }()
	t.Cleanup(func() { _, _ = inner.Close(), listener.Close() })
	return s
}

func (s *server) config(recipients ...string) *smtp.Config {
	return &smtp.Config{
		Settings: endpoint.Settings{URL: "smtp://" + s.addr},
		Content:  smtp.Content{Sender: "hub@example.org", Recipients: recipients},
	}
}

func (s *server) setBusy(busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy = busy
}

func (s *server) received() []received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mails)
}

type session struct {
	server *server
	user   string
	secure bool
	mail   received
}

func (s *session) AuthMechanisms() []string { return s.server.mechanisms }

func (s *session) Auth(mechanism string) (sasl.Server, error) {
	return &login{session: s, mechanism: mechanism}, nil
}

type login struct {
	*session
	mechanism string
	responses []string
}

func (l *login) Next(response []byte) ([]byte, bool, error) {
	if response != nil {
		l.responses = append(l.responses, string(response))
	}
	user, ok := "", false
	switch n := len(l.responses); {
	case n == 0, n == 1 && l.mechanism == "LOGIN":
		return []byte{}, false, nil
	case l.mechanism == "XOAUTH2":
		user, ok = l.server.provider.Verify([]byte(l.responses[0]))
		if !ok && n == 1 {
			return []byte(`{"status":"401"}`), false, nil
		}
	default:
		fields := strings.Split(strings.TrimPrefix(strings.Join(l.responses, "\x00"), "\x00"), "\x00")
		user, ok = fields[0], fields[1] == password
	}
	if !ok {
		return nil, true, &gosmtp.SMTPError{Code: 535, Message: "Not " + base64.StdEncoding.EncodeToString([]byte(l.responses[len(l.responses)-1]))}
	}
	l.user = user
	return nil, true, nil
}

func (s *session) Mail(from string, _ *gosmtp.MailOptions) error {
	if len(s.server.mechanisms) > 0 && s.user == "" {
		return &gosmtp.SMTPError{Code: 530, Message: "Authentication required"}
	}
	s.mail = received{user: s.user, from: from, secure: s.secure}
	return s.judge("MAIL", from)
}

func (s *session) judge(command, address string) error {
	if s.server.refuse != nil {
		if err := s.server.refuse(command, address, len(s.mail.to)); err != nil {
			return err
		}
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	switch {
	case strings.HasPrefix(address, "nobody"):
		return &gosmtp.SMTPError{Code: 550, Message: "No such user"}
	case strings.HasPrefix(address, "grey") && s.server.busy:
		return &gosmtp.SMTPError{Code: 451, Message: "Greylisted"}
	}
	return nil
}

func (s *session) Rcpt(to string, _ *gosmtp.RcptOptions) error {
	err := s.judge("RCPT", to)
	if err == nil {
		s.mail.to = append(s.mail.to, to)
	}
	return err
}

func (s *session) Data(r io.Reader) (err error) {
	s.mail.raw, err = io.ReadAll(r)
	if err != nil {
		return err
	}
	if err := s.judge("DATA", ""); err != nil {
		return err
	}
	if bytes.Contains(s.mail.raw, []byte("Subject: spam")) {
		return &gosmtp.SMTPError{Code: 554, Message: "Looks like spam"}
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.server.mails = append(s.server.mails, s.mail)
	return nil
}

func (*session) Reset()        {}
func (*session) Logout() error { return nil }

// A Part is a leaf of a mail, decoded.
type Part struct{ Type, Name, Content string }

func (r received) parse(t *testing.T) (mail.Header, []Part) {
	t.Helper()
	for line := range bytes.Lines(r.raw) {
		if len(line) > 1000 || slices.Max(line) > '~' {
			t.Errorf("a line is too long or not ASCII: %.80q", line)
		}
	}
	m, err := mail.ReadMessage(bytes.NewReader(r.raw))
	if err != nil {
		t.Fatal(err)
	}
	return m.Header, leaves(t, textproto.MIMEHeader(m.Header), m.Body)
}

func leaves(t *testing.T, header textproto.MIMEHeader, body io.Reader) (parts []Part) {
	kind, parameters, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if strings.HasPrefix(kind, "multipart/") {
		for reader := multipart.NewReader(body, parameters["boundary"]); ; {
			part, err := reader.NextRawPart()
			if err == io.EOF {
				return parts
			} else if err != nil {
				t.Fatal(err)
			}
			parts = append(parts, leaves(t, part.Header, part)...)
		}
	}
	if header.Get("Content-Transfer-Encoding") == "base64" {
		body = base64.NewDecoder(base64.StdEncoding, body)
	} else {
		body = quotedprintable.NewReader(body)
	}
	content, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
	return []Part{{kind, disposition["filename"], string(content)}}
}
