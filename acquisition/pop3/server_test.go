package pop3

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/acquisition/internal/mailbox/mailboxtest"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

type stored struct{ uidl, raw string }

// A server has one mailbox. It refuses a mail whose UIDL is "locked", and drops
// the connection over one whose UIDL is "poison".
type server struct {
	*mailboxtest.Listener
	old    bool // without CAPA
	tokens *oauthtest.Provider

	mu      sync.Mutex
	mails   []*stored
	fetched int
	// window, if not 0, makes it Gmail: it lists only so many mails, and none that
	// has been retrieved in a session that ended in QUIT.
	window    int
	throttles bool
	// sending, if not nil, is called before a mail is sent.
	sending func()
}

func startServer(t *testing.T, old bool) *server {
	s := &server{Listener: mailboxtest.Listen(t), old: old, tokens: oauthtest.Start(t)}
	go func() {
		for conn, err := s.Accept(); err == nil; conn, err = s.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

func (s *server) config() *Config {
	c := new(Config)
	c.URL, c.Password = "pop3://billing@"+s.Addr().String(), "two words"
	return c
}

func (s *server) addRaw(uidl, raw string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mails = append(s.mails, &stored{uidl, raw})
}

func (s *server) add(name, text string) { s.addRaw(name, mailboxtest.Mail(name, text)) }

func (s *server) counts() (left, fetched int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.mails), s.fetched
}

func (s *server) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) serve(conn net.Conn) {
	defer conn.Close()
	var view, deleted []*stored
	var gmail, throttles bool
	s.locked(func() {
		view, gmail, throttles = slices.Clone(s.mails), s.window > 0, s.throttles
		if gmail {
			view = view[:min(len(view), s.window)]
		}
	})
	say := func(text string) { fmt.Fprint(conn, text+"\r\n") }
	listing := func(value func(*stored) string) {
		text := "+OK\r\n"
		for i, m := range view {
			text += fmt.Sprint(i+1, " ", value(m), "\r\n")
		}
		say(text + ".")
	}
	say("+OK ready")
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		verb, argument, _ := strings.Cut(lines.Text(), " ")
		number, _ := strconv.Atoi(argument)
		switch {
		case verb == "CAPA" && gmail && !s.old:
			say("+OK\r\nUSER\r\nEXPIRE 0\r\nUIDL\r\n.")
		case verb == "RETR" && throttles:
			say("-ERR Request is throttled. Suggested Backoff Time: 3600000 milliseconds")
		case verb == "CAPA" && !s.old:
			say("+OK\r\nUIDL\r\nPIPELINING\r\n.")
		case verb == "USER", lines.Text() == "PASS two words":
			say("+OK")
		case lines.Text() == "AUTH XOAUTH2":
			say("+ ")
			lines.Scan()
			response, _ := base64.StdEncoding.DecodeString(lines.Text())
			if user, ok := s.tokens.Verify(response); ok && user == "shared@example.org" {
				say("+OK")
				continue
			}
			say("+ eyJzdGF0dXMiOiI0MDEifQ==")
			lines.Scan()
			say("-ERR not yours")
		case verb == "UIDL":
			listing(func(m *stored) string { return m.uidl })
		case verb == "LIST" && s.old:
			listing(func(*stored) string { return "1" }) // a size is only an estimate
		case verb == "LIST":
			listing(func(m *stored) string { return fmt.Sprint(len(m.raw)) })
		case verb == "RETR" && view[number-1].uidl == "poison":
			return
		case verb == "RETR" && view[number-1].uidl != "locked":
			s.locked(func() {
				s.fetched++
				if s.sending != nil {
					s.sending()
				}
			})
			if gmail {
				deleted = append(deleted, view[number-1])
			}
			say("+OK\r\n" + strings.ReplaceAll(view[number-1].raw, "\n.", "\n..") + ".")
		case verb == "DELE":
			deleted = append(deleted, view[number-1])
			say("+OK")
		case verb == "QUIT":
			s.locked(func() {
				s.mails = slices.DeleteFunc(s.mails, func(m *stored) bool { return slices.Contains(deleted, m) })
			})
			say("+OK")
			return
		default:
			say("-ERR cannot " + lines.Text())
		}
	}
}
