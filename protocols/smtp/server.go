// Package smtp is the listener that takes mail for the configured mailboxes. It
// stores a mail before it says 250, and has no way to pass one on. It knows
// no source or sink. It is not API.
//
// The dialogue is ours and not go-smtp's, whose server hands over a BDAT chunk
// that was cut short as a whole mail, and times a DATA as one read.
package smtp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/mail"
	"github.com/sluicemq/sluice/protocols/listener"
)

const (
	defaultTimeout    = 5 * time.Minute // RFC 5321 section 4.5.3.2.7
	defaultRecipients = 1000
)

// Name is the protocol's key under listen.
const Name = "smtp"

// Settings are the listener's part of the configuration. The zero value has the defaults.
type Settings struct {
	Hostname      string        `yaml:"hostname" doc:"The name in the greeting; the default is the machine's."`
	RequireTLS    bool          `yaml:"require_tls" doc:"Refuses mail on a connection that is not encrypted."`
	RequireLogin  bool          `yaml:"require_login" doc:"Refuses mail from a client that has not logged in as one of the users."`
	MaxRecipients int           `yaml:"max_recipients" default:"1000" doc:"The most recipients of one mail; a sender is asked to send it again for the rest."`
	Timeout       time.Duration `yaml:"timeout" default:"5m" doc:"How long a client may stay silent."`
}

// Validate refuses values that have no meaning.
func (s Settings) Validate() error {
	switch {
	case strings.ContainsFunc(s.Hostname, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("hostname: must be one word in ASCII, such as mx.example.org")
	case s.MaxRecipients < 0:
		return errors.New("max_recipients: must not be negative")
	case s.Timeout < 0:
		return errors.New("timeout: must not be negative")
	}
	return nil
}

// A Mailbox says what becomes of the mail for some recipients.
type Mailbox struct {
	To   message.Destination `yaml:"to" setting:"shorthand,required" doc:"The destination, in the default virtual host. It may stand alone, in place of the mapping."`
	Emit string              `yaml:"emit" enum:"json,raw,attachments" default:"json" doc:"What a mail becomes: a JSON object, its own bytes, or one message for each attached file."`
}

// CheckPattern refuses a key of mailboxes that no sender would think to match.
func CheckPattern(pattern string) error {
	switch {
	case strings.HasPrefix(pattern, "@"):
		return fmt.Errorf("a pattern is for the whole address; write \"*%s\"", pattern)
	case !strings.ContainsAny(pattern, "@*"):
		return fmt.Errorf("a pattern is for the whole address; write \"%s@*\" or \"*@%[1]s\"", pattern)
	}
	return nil
}

// A Server takes mail. Its exported fields do not change once it is in use.
type Server struct {
	listener.Env
	Settings Settings
	// Mailboxes are keyed by a pattern for the recipient's address.
	Mailboxes map[string]Mailbox
}

// An upgradable connection may be given TLS on request.
type upgradable interface {
	// StartTLS returns nil if the listener has no certificate for that.
	StartTLS() *tls.Config
}

// ServeConn serves one client and closes conn. When ctx is cancelled, a mail that
// is being stored still gets its answer, and then the client gets 421.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) {
	c := &session{Server: s, ctx: ctx, remote: conn.RemoteAddr(), arrival: s.Broker.Arrival()}
	if plain, ok := conn.(upgradable); ok {
		c.startTLS = plain.StartTLS()
	}
	_, c.encrypted = conn.(*tls.Conn)
	c.useConn(conn)
	interrupt := func() { _ = conn.SetReadDeadline(time.Now()) }
	c.arrival.EndIfStalled(interrupt)
	defer context.AfterFunc(ctx, interrupt)()
	defer c.close()
	c.serve()
}

func (s *Server) hostname() string {
	if s.Settings.Hostname != "" {
		return s.Settings.Hostname
	}
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
}

func (s *Server) maxRecipients() int { return cmp.Or(s.Settings.MaxRecipients, defaultRecipients) }

func (s *Server) maxSize() int64 { return s.Broker.Limits().MaxMessageSize }

// mailboxesFor returns every mailbox whose pattern the address fits, each once.
func (s *Server) mailboxesFor(address string) (found []Mailbox) {
	if !strings.Contains(address, "@") {
		address += "@" + s.hostname() // as for Postmaster, RFC 5321 section 4.1.1.3
	}
	for pattern, box := range s.Mailboxes {
		box.Emit = cmp.Or(box.Emit, mail.JSON)
		if mail.Match(pattern, address) && !slices.Contains(found, box) {
			found = append(found, box)
		}
	}
	return found
}
