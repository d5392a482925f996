// Package mailserver is an SMTP server for tests, which accepts every mail. It is not API.
package mailserver

import (
	"io"
	"net"
	"strings"

	_ "github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-smtp"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A Mail is decoded, with its envelope's addresses.
type Mail struct {
	From    string
	To      []string
	Subject string
	// Text has LF line ends, and no space around it.
	Text string
	// Files are the attachments by name, or nil.
	Files map[string]string
}

// Start serves addr until the test ends.
func Start(t hubtest.T, addr string) <-chan Mail {
	t.Helper()
	mails := make(chan Mail, 100)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{mails: mails}, nil }))
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatalf("%v", err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return mails
}

type session struct {
	mail  Mail
	mails chan<- Mail
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	s.mail.From = from
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.mail.To = append(s.mail.To, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	reader, err := mail.CreateReader(r)
	if err != nil {
		return err
	}
	s.mail.Subject, err = reader.Header.Subject()
	if err != nil {
		return err
	}
	for {
		part, err := reader.NextPart()
		if err == io.EOF {
			s.mails <- s.mail
			return nil
		} else if err != nil {
			return err
		}
		if err := s.mail.add(part); err != nil {
			return err
		}
	}
}

func (m *Mail) add(part *mail.Part) error {
	body, err := io.ReadAll(part.Body)
	if err != nil {
		return err
	}
	header, attached := part.Header.(*mail.AttachmentHeader)
	if !attached {
		m.Text = strings.TrimSpace(strings.ReplaceAll(string(body), "\r\n", "\n"))
		return nil
	}
	if m.Files == nil {
		m.Files = map[string]string{}
	}
	name, err := header.Filename()
	m.Files[name] = string(body)
	return err
}

func (s *session) Reset()        { s.mail = Mail{} }
func (s *session) Logout() error { return nil }
