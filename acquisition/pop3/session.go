package pop3

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/emersion/go-sasl"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/internal/mailbox"
	"github.com/sluicemq/sluice/endpoint"
)

const (
	// maxListing is room for the UIDLs of some three million mails.
	maxListing = 256 << 20
	// maxPipelined is how many commands go ahead of their answers. They fit in any
	// socket's buffer, so the write cannot wait on a server that waits on us.
	maxPipelined = 64
)

// A session speaks RFC 1939. It is ours because go-pop3 bounds no answer, and
// can neither pipeline nor start TLS.
type session struct {
	conn      net.Conn
	lines     *bufio.Reader
	close     func()
	failure   error // not nil once the session is of no more use
	pipelines bool
	// hidesRetrieved says that the server has warned that QUIT ends the listing of
	// every mail retrieved (EXPIRE 0 in RFC 2449). Others do so without a warning.
	hidesRetrieved bool
	retrieved      []string

	uidls   []string
	numbers map[string]int // by UIDL; they hold for this session only
	sizes   map[int]int64
}

// A refusal is an answer of -ERR.
type refusal string

func (r refusal) Error() string { return fmt.Sprintf("%.200q", string(r)) }

func refused(err error) bool {
	_, is := errors.AsType[refusal](err)
	return is
}

// dial returns a session that has logged in and listed the mailbox. It ends a grace period after ctx.
func dial(ctx context.Context, account *mailbox.Account) (*session, error) {
	t := account.Target
	socket, err := t.Dial(ctx, t.Address(map[string]string{"pop3": "110", "pop3s": "995"}[t.URL.Scheme]))
	if err != nil {
		return nil, err
	}
	s := new(session)
	s.useConn(socket)
	done := socket.Use(ctx)
	err = s.start(ctx, account)
	done()
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	grace, cancel := acquisition.WithGrace(ctx)
	done = socket.Use(grace)
	s.close = func() {
		done()
		cancel()
		_ = socket.Close()
	}
	return s, nil
}

func (s *session) useConn(conn net.Conn) { s.conn, s.lines = conn, bufio.NewReaderSize(conn, 32<<10) }

func (s *session) start(ctx context.Context, account *mailbox.Account) error {
	encrypted, err := s.secure(ctx, account)
	if err != nil {
		return err
	}
	err = account.LogIn(ctx, mailbox.Login{Encrypted: encrypted, Password: s.password, SASL: s.authenticate, Refused: refused})
	if err != nil {
		return err
	}
	s.numbers = map[string]int{}
	err = s.list("UIDL", func(number int, uidl string) {
		if s.numbers[uidl] == 0 {
			s.numbers[uidl], s.uidls = number, append(s.uidls, uidl)
		}
	})
	if refused(err) {
		return fmt.Errorf("the server refused UIDL, without which new mail cannot be told from old: %w", err)
	}
	return err
}

func (s *session) secure(ctx context.Context, account *mailbox.Account) (encrypted bool, err error) {
	handshake := func() error {
		conn, err := account.Target.Handshake(ctx, s.conn)
		s.useConn(conn) // what the old reader still holds came in clear
		return err
	}
	encrypted = account.Target.URL.Scheme == "pop3s"
	if encrypted {
		if err := handshake(); err != nil {
			return false, err
		}
	}
	if _, err := s.readResponse(); err != nil && !encrypted && !refused(err) {
		return false, fmt.Errorf("no greeting came (%w); a port that starts with TLS needs a pop3s: URL", err)
	} else if err != nil {
		return false, fmt.Errorf("the server's greeting: %w", err)
	}
	text, err := s.multilineCommand("CAPA")
	if err != nil && !refused(err) {
		return false, err
	}
	capabilities := strings.Fields(strings.ToUpper(text))
	s.pipelines = slices.Contains(capabilities, "PIPELINING")
	// For a user with that prefix, Gmail lists a month's mail whatever has been retrieved.
	s.hidesRetrieved = strings.Contains(strings.Join(capabilities, " ")+" ", "EXPIRE 0 ") && !strings.HasPrefix(account.Target.User, "recent:")
	if encrypted {
		return true, nil
	}
	if upgrades, err := account.ShouldStartTLS(slices.Contains(capabilities, "STLS")); !upgrades {
		return false, err
	}
	if _, err := s.command("STLS"); err != nil {
		return false, fmt.Errorf("STLS: %w", err)
	}
	return true, handshake()
}

func (s *session) password(t *endpoint.Target) error {
	_, err := s.command("USER " + t.User)
	if err == nil {
		_, err = s.command("PASS " + t.Password)
	}
	return err
}

// authenticate gives the first response a line of its own, since a token is
// longer than RFC 5034 lets a command be.
func (s *session) authenticate(client sasl.Client) error {
	mechanism, response, err := client.Start()
	if err != nil {
		return err
	}
	line, err := s.command("AUTH " + mechanism)
	for tries := 0; err == nil && !strings.HasPrefix(line, "+OK"); tries++ {
		if tries == 2 {
			return errors.New("the server's answer to AUTH does not end")
		}
		line, err = s.command(base64.StdEncoding.EncodeToString(response))
		response = nil // a second challenge describes a failure
	}
	return err
}

// loadSizes sends LIST, at most once in a session.
func (s *session) loadSizes() error {
	if s.sizes != nil {
		return nil
	}
	s.sizes = map[int]int64{}
	// A size that cannot be read is 0, and the mail is measured as it comes.
	return s.list("LIST", func(number int, size string) { s.sizes[number], _ = strconv.ParseInt(size, 10, 64) })
}

// list calls each with the first two words of every line.
func (s *session) list(command string, each func(number int, value string)) error {
	text, err := s.multilineCommand(command)
	if err != nil {
		return err
	}
	for line := range strings.Lines(text) {
		var number int
		words := strings.Fields(line)
		if len(words) > 1 {
			number, _ = strconv.Atoi(words[0])
		}
		if number > 0 {
			each(number, words[1])
		} else if len(words) > 0 {
			return fmt.Errorf("the server's answer to %s has the line %.100q", command, line)
		}
	}
	return nil
}

// pipelineDepth returns how many commands may be sent at once.
func (s *session) pipelineDepth() int {
	if s.pipelines {
		return maxPipelined
	}
	return 1
}

// forEach sends a command for each mail, and calls got after each answer's first line.
func (s *session) forEach(command string, uidls []string, got func(uidl string, refusal error) error) error {
	for batch := range slices.Chunk(uidls, s.pipelineDepth()) {
		lines := make([]string, len(batch))
		for i, uidl := range batch {
			lines[i] = fmt.Sprint(command, " ", s.numbers[uidl])
		}
		if err := s.send(lines...); err != nil {
			return err
		}
		for _, uidl := range batch {
			_, err := s.readResponse()
			if err == nil || refused(err) {
				err = got(uidl, err)
			}
			if err != nil {
				return s.fail(err)
			}
		}
	}
	return nil
}

// retrieveAgain reads and drops those of the mails that this session has yet to retrieve.
func (s *session) retrieveAgain(uidls []string) error {
	done := setOf(s.retrieved)
	uidls = slices.DeleteFunc(uidls, func(uidl string) bool { return done[uidl] || s.numbers[uidl] == 0 })
	return s.forEach("RETR", uidls, func(_ string, refusal error) (err error) {
		if refusal == nil {
			_, _, err = s.readBlock(0)
		}
		return err
	})
}

func (s *session) quit() error {
	_, err := s.command("QUIT")
	return err
}

// multilineCommand runs a command whose answer has many lines.
func (s *session) multilineCommand(command string) (string, error) {
	if _, err := s.command(command); err != nil {
		return "", err
	}
	text, size, err := s.readBlock(maxListing)
	if size > maxListing {
		return "", fmt.Errorf("the server's answer to %s has more than %d bytes", command, maxListing)
	}
	return string(text), err
}

func (s *session) command(line string) (string, error) {
	if err := s.send(line); err != nil {
		return "", err
	}
	return s.readResponse()
}

func (s *session) send(lines ...string) error {
	_, err := s.conn.Write([]byte(strings.Join(lines, "\r\n") + "\r\n"))
	return s.fail(err)
}

func (s *session) fail(err error) error {
	s.failure = cmp.Or(s.failure, err)
	return err
}

// readResponse returns a line of +OK, or a challenge.
func (s *session) readResponse() (string, error) {
	raw, err := s.lines.ReadSlice('\n')
	switch line := string(bytes.TrimSpace(raw)); {
	case err != nil:
		return "", s.fail(fmt.Errorf("the connection was lost: %w", err))
	case strings.HasPrefix(line, "+"):
		return line, nil
	case strings.HasPrefix(line, "-ERR"):
		return "", cmp.Or[error](s.fail(mailbox.Throttled(line)), refusal(line))
	default:
		return "", s.fail(acquisition.Summarize(fmt.Errorf("%.100q is not a POP3 answer", line), "the server sent a line that is not a POP3 answer"))
	}
}

// readBlock reads up to the line with a lone dot. If size is above limit, it has
// kept nothing.
func (s *session) readBlock(limit int64) (data []byte, size int64, err error) {
	for lineStart := true; ; lineStart = err == nil {
		var chunk []byte
		chunk, err = s.lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, 0, s.fail(fmt.Errorf("the connection was lost: %w", err))
		}
		if lineStart && chunk[0] == '.' {
			chunk = chunk[1:]
			if string(chunk) == "\r\n" {
				return data, size, nil
			}
		}
		size += int64(len(chunk))
		if size > limit {
			data = nil
		} else {
			data = append(data, chunk...)
		}
	}
}
