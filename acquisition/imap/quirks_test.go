package imap

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/internal/mailbox/mailboxtest"
	"github.com/sluicemq/sluice/core/flow"
)

// A quirk changes how a server speaks. Either function may be nil.
type quirk struct {
	// answer returns the lines that answer a command in the server's place, or nothing.
	answer func(tag, command string) string
	// edit rewrites a line of the server's.
	edit func(line string) string
}

func replacing(pattern, with string) quirk {
	re := regexp.MustCompile(pattern)
	return quirk{edit: func(line string) string { return re.ReplaceAllString(line, with) }}
}

// behind returns the settings for a port at which the server has the quirk.
func (s *server) behind(q quirk) *Config {
	front := mailboxtest.Listen(s.t)
	go func() {
		for client, err := front.Accept(); err == nil; client, err = front.Accept() {
			back, err := net.Dial("tcp", s.Addr().String())
			if err != nil {
				return
			}
			go relay(back, client, func(line string) {
				if q.edit != nil {
					line = q.edit(line)
				}
				fmt.Fprint(client, line+"\r\n")
			})
			go relay(client, back, func(line string) {
				var answer string
				if tag, command, _ := strings.Cut(line, " "); q.answer != nil {
					answer = q.answer(tag, command)
				}
				if answer != "" {
					fmt.Fprint(client, answer+"\r\n")
				} else {
					fmt.Fprint(back, line+"\r\n")
				}
			})
		}
	}()
	c := s.config()
	c.URL = "imap://billing@" + front.Addr().String()
	return c
}

func relay(from, to net.Conn, each func(line string)) {
	defer to.Close()
	for lines := bufio.NewScanner(from); lines.Scan(); {
		each(lines.Text())
	}
}

func TestMailComesFromServersThatBendTheGrammar(t *testing.T) {
	const text = "* 1 FETCH (FLAGS (a ) )\r\n* BYE Request is throttled {3}"
	for name, q := range map[string]quirk{
		"a space after the last flag":      replacing(`^(\* FLAGS .*)\)`, `$1 )`),
		"a bracket in a flag":              replacing(`^(\* OK \[PERMANENTFLAGS \()`, `${1}[Work] `),
		"a space before the end of FETCH":  replacing(`^(\* \d+ FETCH .*|)\)$`, `$1 )`),
		"an empty line after a literal":    replacing(`^\)$`, "\r\n)"),
		"two spaces before EXISTS":         replacing(`^\* (\d+ EXISTS)`, `*  $1`),
		"a space after SEARCH":             replacing(`^(\* SEARCH.*)`, `$1 `),
		"a UIDVALIDITY of over 32 bits":    replacing(`UIDVALIDITY \d+`, `UIDVALIDITY 1666390893380`),
		"a UIDNEXT of 0":                   replacing(`UIDNEXT \d+`, `UIDNEXT 0`),
		"no UIDNEXT":                       replacing(`\[UIDNEXT \d+\] `, ``),
		"a COPYUID without UIDs":           replacing(`COPYUID [^\]]*`, `COPYUID 0  `),
		"a response of the server's own":   replacing(`^(\* \d+ EXISTS)`, "* XSTATE {4}\r\n* NO\r\n$1"),
		"changed flags ahead of the mails": replacing(`^(\* (\d+) FETCH \(UID (\d+) BODY)`, "* $2 FETCH (UID $3 FLAGS (\\Seen))\r\n$1"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t)
			s.add("one", "")
			s.add("two", "")
			c := s.behind(q)
			c.After, c.MoveTo = "move", "Done"
			r := harness(t, c).Start()
			r.Await("a poll", func(s flow.Status) bool { return s.Polls > 0 || s.Error != "" })
			if status := r.Flow.Status(); status.Error != "" || s.Accepted() != 1 || s.count("Done") != 2 {
				t.Fatalf("after %d connections the flow is %+v", s.Accepted(), status)
			}
			expect(t, r, "one", "two")
		})
	}
	t.Run("a mail that looks like responses", func(t *testing.T) {
		s := startServer(t)
		s.add("one", text)
		c := s.config()
		c.Emit = "raw"
		if got := harness(t, c).Start().Receive(1)[0].Body; string(got) != mailboxtest.Mail("one", text) {
			t.Errorf("got %q", got)
		}
	})
}

func TestAServerThatWantsIDFirstGetsIt(t *testing.T) {
	var named atomic.Bool
	q := replacing(`^(\* CAPABILITY .*)`, `$1 ID`)
	q.answer = func(tag, command string) string {
		switch {
		case strings.HasPrefix(command, "ID ("):
			named.Store(true)
			return `* ID ("name" "Coremail Imap" "os" NIL)` + "\r\n" + tag + " OK ID completed"
		case strings.HasPrefix(command, "EXAMINE") && !named.Load():
			return tag + " NO EXAMINE Unsafe Login"
		}
		return ""
	}
	if err := inflow.Probe(t.Context(), inflow.Options{Scheme: Scheme(), From: startServer(t).behind(q)}); err != nil {
		t.Error(err)
	}
}

func TestAPasswordThatLoginCannotCarryGoesWithAuthenticate(t *testing.T) {
	s := startServer(t, func(s *server) { s.plain = true })
	if err := inflow.Probe(t.Context(), inflow.Options{Scheme: Scheme(), From: s.config()}); err != nil {
		t.Error(err)
	}
}

func TestAThrottledAccountIsLeftAlone(t *testing.T) {
	const words = "Request is throttled. Suggested Backoff Time: 299961 milliseconds"
	for _, c := range []struct{ command, answer string }{
		{"LOGIN", "TAG NO " + words}, {"SELECT", "TAG BAD " + words}, {"UID FETCH", "TAG BAD " + words}, {"UID MOVE", "TAG NO " + words},
		{"UID FETCH", "* BYE [OVERQUOTA] Account exceeded command or bandwidth limits."},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			s := startServer(t)
			s.add("one", "")
			s.add("two", "")
			var refusals atomic.Int64
			var lifted atomic.Bool
			config := s.behind(quirk{answer: func(tag, command string) string {
				// A login has a second line, and the client asks for capabilities in its background.
				if lifted.Load() || command == "" || command == "CAPABILITY" || refusals.Load() == 0 && !strings.HasPrefix(command, c.command) {
					return ""
				}
				refusals.Add(1)
				return strings.Replace(c.answer, "TAG", tag, 1)
			}})
			config.After, config.MoveTo = "move", "Done"
			r := harness(t, config).Start()
			r.Await("the pause", func(s flow.Status) bool { return s.Error != "" })
			if status := r.Flow.Status(); !strings.Contains(status.Error, "waits 5m0s") || status.SetAside != 0 || refusals.Load() != 1 {
				t.Fatalf("after %d refusals the flow is %+v", refusals.Load(), status)
			}
			lifted.Store(true)
			r.Poll()
			expect(t, r, "one", "two")
		})
	}
	_, err := io.ReadAll(newResponseFilter(strings.NewReader("T1 BAD " + words + "\r\n")))
	if deferral, ok := errors.AsType[*acquisition.Deferral](err); !ok || deferral.After != 299961*time.Millisecond {
		t.Errorf("got %v", err)
	}
}

func TestMailThatOthersHaveFlaggedIsNotExpunged(t *testing.T) {
	for _, stubborn := range []bool{false, true} {
		s := startServer(t, func(s *server) { s.bare = true })
		_, err := s.user.Append(inbox, strings.NewReader(mailboxtest.Mail("theirs", "")), &imap.AppendOptions{Flags: []imap.Flag{imap.FlagDeleted}})
		s.must(err)
		s.add("ours", "")
		c := s.behind(quirk{answer: func(tag, command string) string {
			if stubborn && strings.Contains(command, "-FLAGS") {
				return tag + " OK nothing done"
			}
			return ""
		}})
		c.After, c.Subject = "delete", []string{"ours"}
		r := harness(t, c).Start()
		expect(t, r, "ours")
		status, err := s.user.Status(inbox, &imap.StatusOptions{NumMessages: true, NumDeleted: true})
		s.must(err)
		if want := map[bool]uint32{false: 1, true: 2}[stubborn]; *status.NumMessages != want || *status.NumDeleted != want || r.Flow.Status().Healthy == stubborn {
			t.Errorf("%d mails are left and %d flagged, and the flow is %+v", *status.NumMessages, *status.NumDeleted, r.Flow.Status())
		}
	}
}

func FuzzResponseFilter(f *testing.F) {
	f.Add("* OK [UIDNEXT 0] x\r\n* 1 FETCH (FLAGS (a ) BODY[] {3}\r\nabc\r\n )\r\n* X {1}\r\na\r\n+\r\nT1 NO no\r\n")
	f.Fuzz(func(t *testing.T, responses string) {
		if passed, _ := io.ReadAll(newResponseFilter(strings.NewReader(responses))); len(passed) > 3*len(responses) {
			t.Errorf("%q became %q", responses, passed)
		}
	})
}
