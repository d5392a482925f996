package imap

import (
	"crypto/tls"
	"io"
	"log"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapserver"
	"github.com/emersion/go-imap/v2/imapserver/imapmemserver"
	"github.com/emersion/go-sasl"

	"github.com/sluicemq/sluice/acquisition/internal/mailbox/mailboxtest"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

// A server is go-imap's own, with one account and some faults to switch on.
type server struct {
	*mailboxtest.Listener
	t    *testing.T
	user *imapmemserver.User

	tokens *oauthtest.Provider
	tls    *tls.Config
	bare   bool // without MOVE and UIDPLUS
	plain  bool // it takes a password that is not ASCII with AUTHENTICATE alone

	bodies, searches, idles            atomic.Int64
	poison                             atomic.Uint32 // the UID whose body drops the connection
	full, mute, undeletable, throttles atomic.Bool
}

func startServer(t *testing.T, adjust ...func(*server)) *server {
	s := &server{Listener: mailboxtest.Listen(t), t: t, user: imapmemserver.NewUser("billing", "sécret")}
	for _, each := range adjust {
		each(s)
	}
	s.must(s.user.Create(inbox, nil))
	caps := imap.CapSet{imap.CapIMAP4rev1: {}, imap.CapMove: {}, imap.CapUIDPlus: {}}
	if s.bare {
		caps = imap.CapSet{imap.CapIMAP4rev1: {}}
	}
	running := imapserver.New(&imapserver.Options{
		Caps: caps, TLSConfig: s.tls, InsecureAuth: s.tls == nil, Logger: log.New(io.Discard, "", 0),
		NewSession: func(conn *imapserver.Conn) (imapserver.Session, *imapserver.GreetingData, error) {
			return &session{UserSession: imapmemserver.NewUserSession(s.user), server: s, conn: conn}, nil, nil
		},
	})
	go func() { _ = running.Serve(s) }()
	return s
}

func (s *server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) config() *Config {
	c := new(Config)
	c.URL, c.Password = "imap://billing@"+s.Addr().String(), "sécret"
	return c
}

func (s *server) addTo(folder, raw string) {
	_, err := s.user.Append(folder, strings.NewReader(raw), &imap.AppendOptions{})
	s.must(err)
}

func (s *server) add(subject, text string) { s.addTo(inbox, mailboxtest.Mail(subject, text)) }

func (s *server) status(folder string) *imap.StatusData {
	status, err := s.user.Status(folder, &imap.StatusOptions{NumMessages: true, NumUnseen: true})
	s.must(err)
	return status
}

func (s *server) count(folder string) int { return int(*s.status(folder).NumMessages) }

type session struct {
	*imapmemserver.UserSession
	server *server
	conn   *imapserver.Conn
}

func (s *session) Fetch(w *imapserver.FetchWriter, set imap.NumSet, options *imap.FetchOptions) error {
	if s.server.throttles.Load() {
		return &imap.Error{Type: imap.StatusResponseTypeBad, Text: "Request is throttled. Suggested Backoff Time: 299961 milliseconds"}
	}
	if uids := set.(imap.UIDSet); len(options.BodySection) > 0 && options.BodySection[0].Specifier == imap.PartSpecifierNone {
		if s.server.mute.Load() {
			<-s.server.t.Context().Done()
		}
		if poison := s.server.poison.Load(); poison != 0 && uids.Contains(imap.UID(poison)) {
			return s.conn.NetConn().Close()
		}
		each, _ := uids.Nums()
		s.server.bodies.Add(int64(len(each)))
	}
	return s.UserSession.Fetch(w, set, options)
}

func (s *session) Search(kind imapserver.NumKind, criteria *imap.SearchCriteria, options *imap.SearchOptions) (*imap.SearchData, error) {
	s.server.searches.Add(1)
	return s.UserSession.Search(kind, criteria, options)
}

func (s *session) Idle(w *imapserver.UpdateWriter, stop <-chan struct{}) error {
	s.server.idles.Add(1)
	// The tracker does not look for updates that came before it began to wait.
	if err := s.Poll(w, true); err != nil {
		return err
	}
	return s.UserSession.Idle(w, stop)
}

func (s *session) Copy(set imap.NumSet, to string) (*imap.CopyData, error) {
	if s.server.full.Load() {
		return nil, &imap.Error{Type: imap.StatusResponseTypeNo, Code: imap.ResponseCodeOverQuota, Text: "no room"}
	}
	return s.UserSession.Copy(set, to)
}

func (s *session) Expunge(w *imapserver.ExpungeWriter, uids *imap.UIDSet) error {
	if s.server.undeletable.Load() {
		return &imap.Error{Type: imap.StatusResponseTypeNo, Code: imap.ResponseCodeNoPerm, Text: "not allowed"}
	}
	return s.UserSession.Expunge(w, uids)
}

func (s *session) Login(user, password string) error {
	if s.server.plain {
		return imapserver.ErrAuthFailed
	}
	return s.UserSession.Login(user, password)
}

func (s *session) AuthenticateMechanisms() []string {
	if s.server.plain {
		return []string{sasl.Plain}
	}
	return []string{"XOAUTH2"}
}

func (s *session) Authenticate(mechanism string) (sasl.Server, error) {
	if mechanism == sasl.Plain {
		return sasl.NewPlainServer(func(_, user, password string) error { return s.UserSession.Login(user, password) }), nil
	}
	return &xoauth2{tokens: s.server.tokens}, nil
}

// xoauth2 opens the shared mailbox, and fails as Gmail does: with a challenge first.
type xoauth2 struct {
	tokens     *oauthtest.Provider
	challenged bool
}

func (x *xoauth2) Next(response []byte) (challenge []byte, done bool, err error) {
	if x.challenged {
		return nil, true, imapserver.ErrAuthFailed
	}
	if user, ok := x.tokens.Verify(response); ok && user == "shared@example.org" {
		return nil, true, nil
	}
	x.challenged = true
	return []byte(`{"status":"401"}`), false, nil
}
