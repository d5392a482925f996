package imap

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/internal/mailbox"
	"github.com/sluicemq/sluice/endpoint"
)

// closeTimeout is how long a server has to answer LOGOUT, or the end of an IDLE that
// the hub cuts short.
const closeTimeout = 3 * time.Second

// A connection is a client that has logged in.
type connection struct {
	*imapclient.Client
	socket *endpoint.Conn
	stream *stream
	noIdle bool
	// selected is the open folder, as the server names it.
	selected string
}

// A stream is what the client reads and writes. It ends at its first read error
// and keeps it, since the client reads on after a time-out and then blames the syntax.
type stream struct {
	net.Conn
	reader io.Reader
	cause  atomic.Pointer[error]
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if err == nil {
		return n, nil
	}
	if first := s.cause.CompareAndSwap(nil, &err); first {
		_ = s.Close()
	}
	return n, err
}

func refused(err error) bool {
	_, is := errors.AsType[*imap.Error](err)
	return is
}

// closeOnError closes the connection after any error but a refusal, and returns the underlying cause.
func (c *connection) closeOnError(err error) error {
	if err == nil || refused(err) {
		return err
	}
	cause := c.stream.cause.Load()
	c.abort()
	switch {
	case cause == nil:
		return err
	case c.throttled() != nil:
		return *cause
	case errors.Is(*cause, os.ErrDeadlineExceeded):
		return errors.New("the server has been silent for longer than timeout")
	}
	return fmt.Errorf("the connection was lost: %w", *cause)
}

// throttled returns the server's request for a pause, if that has ended the connection.
func (c *connection) throttled() error {
	if c == nil || c.stream.cause.Load() == nil {
		return nil
	}
	if deferral, ok := errors.AsType[*acquisition.Deferral](*c.stream.cause.Load()); ok {
		return deferral
	}
	return nil
}

// withFolder calls use with a folder's name. If that is refused by a server that keeps
// every folder under a prefix, such as "INBOX.", it calls it again with the prefix.
func (c *connection) withFolder(name string, use func(folder string) error) error {
	refusal := use(name)
	if !refused(refusal) || name == inbox || !c.Caps().Has(imap.CapNamespace) {
		return refusal
	}
	spaces, err := c.Namespace().Wait()
	switch {
	case err != nil && !refused(err):
		return err
	case err != nil || len(spaces.Personal) == 0 || strings.HasPrefix(name, spaces.Personal[0].Prefix):
		return refusal
	}
	return use(spaces.Personal[0].Prefix + name)
}

// abort closes the socket and waits for the client's goroutine to end.
func (c *connection) abort() {
	_ = c.socket.Close()
	<-c.Closed()
}

func (c *connection) alive() bool {
	return c != nil && c.State() != imap.ConnStateLogout
}

func (s *source) dial(ctx context.Context) (*connection, error) {
	port := map[string]string{"imap": "143", "imaps": "993"}[s.Target.URL.Scheme]
	socket, err := s.Target.Dial(ctx, s.Target.Address(port))
	if err != nil {
		return nil, err
	}
	defer socket.Use(ctx)()
	c := &connection{socket: socket}
	var encrypted bool
	c.stream, encrypted, err = s.secure(ctx, socket)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.stream.reader = newResponseFilter(c.stream.reader)
	c.Client = imapclient.New(c.stream, &imapclient.Options{UnilateralDataHandler: &imapclient.UnilateralDataHandler{
		Mailbox: func(data *imapclient.UnilateralDataMailbox) {
			if data.NumMessages != nil {
				s.notifyNewMail()
			}
		},
	}})
	if err := c.closeOnError(s.logIn(ctx, c, encrypted)); err != nil {
		c.abort()
		return nil, err
	}
	return c, nil
}

// secure starts TLS where it can. The client library can only insist on
// STARTTLS or do without, so this exchange comes before it.
func (s *source) secure(ctx context.Context, socket net.Conn) (_ *stream, encrypted bool, err error) {
	if s.Target.URL.Scheme == "imaps" {
		conn, err := s.Target.Handshake(ctx, socket)
		return &stream{Conn: conn, reader: conn}, true, err
	}
	if s.StartTLS == "off" {
		return &stream{Conn: socket, reader: socket}, false, nil
	}
	lines := bufio.NewReader(socket)
	greeting, err := lines.ReadSlice('\n')
	if err != nil {
		return nil, false, fmt.Errorf("no greeting came (%w); a port that starts with TLS needs an imaps: URL", err)
	}
	if !strings.HasPrefix(strings.ToUpper(string(greeting)), "* OK") {
		return nil, false, fmt.Errorf("the server's greeting is %.200q", strings.TrimSpace(string(greeting)))
	}
	capabilities, err := exchange(socket, lines, "CAPABILITY")
	if err != nil {
		return nil, false, err
	}
	encrypted, err = s.ShouldStartTLS(slices.Contains(capabilities, "STARTTLS"))
	if err != nil {
		return nil, false, err
	}
	conn, rest := socket, io.Reader(lines)
	if encrypted {
		if _, err := exchange(socket, lines, "STARTTLS"); err != nil {
			return nil, false, err
		}
		// What lines still holds came in clear, and is dropped.
		conn, err = s.Target.Handshake(ctx, socket)
		if err != nil {
			return nil, false, err
		}
		rest = conn
	}
	// The client waits for a greeting, and the real one has been read.
	return &stream{Conn: conn, reader: io.MultiReader(strings.NewReader("* OK ready\r\n"), rest)}, encrypted, nil
}

// exchange sends a command and returns the words of its untagged answers.
func exchange(w io.Writer, lines *bufio.Reader, command string) (untagged []string, err error) {
	const tag, mostLines = "S1", 100
	if _, err := fmt.Fprintf(w, "%s %s\r\n", tag, command); err != nil {
		return nil, err
	}
	for range mostLines {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return nil, fmt.Errorf("%s: %w", command, err)
		}
		switch words := strings.Fields(strings.ToUpper(string(line))); {
		case len(words) < 2 || words[0] != tag:
			untagged = append(untagged, words...)
		case words[1] == "OK":
			return untagged, nil
		default:
			return nil, fmt.Errorf("the server answered %s with %.200q", command, strings.TrimSpace(string(line)))
		}
	}
	return nil, fmt.Errorf("the server's answer to %s does not end", command)
}

func (s *source) logIn(ctx context.Context, c *connection, encrypted bool) error {
	if err := c.WaitGreeting(); err != nil {
		return err
	}
	if c.State() == imap.ConnStateNotAuthenticated {
		caps := c.Caps()
		err := s.LogIn(ctx, mailbox.Login{
			Encrypted: encrypted, Refused: refused, SASL: c.Authenticate,
			Password: func(t *endpoint.Target) error {
				hasPlain := caps.Has(imap.AuthCap(sasl.Plain))
				if !hasPlain || !caps.Has(imap.CapLoginDisabled) {
					// LOGIN has no charset, so some servers take only ASCII there.
					err := c.Login(t.User, t.Password).Wait()
					if !refused(err) || !hasPlain || ascii(t.User+t.Password) {
						return err
					}
				}
				return c.Authenticate(sasl.NewPlainClient("", t.User, t.Password))
			},
		})
		if err != nil {
			return err
		}
	}
	// Right after a login the client may still hold the capabilities from before it.
	if _, err := c.Capability().Wait(); err != nil {
		return err
	}
	// NetEase's servers open no folder for a client that has not given its name.
	if c.Caps().Has(imap.CapID) {
		if _, err := c.ID(&imap.IDData{Name: "Sluice"}).Wait(); err != nil && !refused(err) {
			return err
		}
	}
	// The client spells folder names in UTF-8 as soon as this is merely offered.
	if c.Caps().Has(imap.CapIMAP4rev2) {
		_, err := c.Enable(imap.CapIMAP4rev2).Wait()
		return err
	}
	return nil
}

func ascii(text string) bool { return utf8.RuneCountInString(text) == len(text) }

// Close implements acquisition.Source.
func (s *source) Close() error {
	c := s.conn
	s.conn = nil
	if c == nil {
		return nil
	}
	if c.alive() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		defer c.socket.Use(ctx)()
		_ = c.Logout().Wait() // a courtesy
	}
	c.abort()
	return nil
}
