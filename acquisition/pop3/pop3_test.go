package pop3

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/internal/mailbox/mailboxtest"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

func TestConformance(t *testing.T) {
	for _, mode := range []struct {
		after string
		old   bool
	}{{"keep", false}, {"delete", false}, {"delete", true}} {
		t.Run(fmt.Sprintf("%s, old server %t", mode.after, mode.old), func(t *testing.T) {
			t.Parallel()
			sourcetest.Run(t, Scheme(), func(t *testing.T) sourcetest.FarEnd {
				s := startServer(t, mode.old)
				c := s.config()
				c.After = mode.after
				far := sourcetest.FarEnd{Config: c, Add: s.add, SetDown: s.SetDown, CutAfter: s.CutAfter, AddUnreadable: func() []byte {
					s.addRaw("unreadable", mailboxtest.Unreadable)
					return []byte(mailboxtest.Unreadable)
				}}
				far.Throttle = func() { s.locked(func() { s.throttles = true }) }
				if mode.after == "delete" {
					far.Left = func() int {
						left, _ := s.counts()
						return left
					}
				}
				return far
			})
		})
	}
}

// harness polls once at the start, and after that only when asked.
func harness(t *testing.T, c *Config) *sourcetest.Harness {
	c.Every = new(time.Hour)
	return sourcetest.NewHarness(t, Scheme(), c, policy.Config{})
}

func expect(t *testing.T, r *sourcetest.Harness, subjects ...string) {
	t.Helper()
	var got []string
	for _, m := range r.Receive(len(subjects)) {
		got = append(got, sourcetest.Property(m, "mail_subject"))
	}
	if !slices.Equal(got, subjects) {
		t.Fatalf("got %q, want %q", got, subjects)
	}
	r.ExpectNoMore()
}

func TestRawMailIsByteForByte(t *testing.T) {
	s := startServer(t, false)
	raw := mailboxtest.Mail("dots", ".\r\n..\r\n.x\r\n\xff\x00 bare\nfeed\r\n"+strings.Repeat(".", 100_000))
	s.addRaw("1", raw)
	c := s.config()
	c.Emit = "raw"
	if got := harness(t, c).Start().Receive(1)[0].Body; string(got) != raw {
		t.Errorf("got %d bytes for %d: %.100q", len(got), len(raw), got)
	}
}

func TestMailIsKnownByItsUIDLAndNotItsPlace(t *testing.T) {
	s := startServer(t, false)
	s.add("one", "")
	s.add("two", "")
	r := harness(t, s.config()).Start()
	expect(t, r, "one", "two")
	r.Crash()
	s.locked(func() { s.mails = s.mails[1:] })
	s.add("three", "")
	expect(t, r.Start(), "three")
	if _, fetched := s.counts(); fetched != 3 {
		t.Errorf("%d mails were fetched", fetched)
	}
}

func TestTheUIDLOfADeletedMailMayComeBack(t *testing.T) {
	s := startServer(t, false)
	s.addRaw("1", mailboxtest.Mail("first", ""))
	c := s.config()
	c.After = "delete"
	r := harness(t, c).Start()
	r.Await("the first poll", func(s flow.Status) bool { return s.Polls > 0 })
	s.addRaw("1", mailboxtest.Mail("second", ""))
	r.Poll()
	expect(t, r, "first", "second")
}

func TestMailThatTheServerCannotSendBlocksNoOther(t *testing.T) {
	s := startServer(t, false)
	for _, name := range []string{"one", "locked", "poison", "four"} {
		s.add(name, "")
	}
	c := s.config()
	c.After = "delete"
	r := harness(t, c).Start()
	expect(t, r, "one", "four")
	if left, _ := s.counts(); left != 2 || r.Flow.Status().SetAside != 2 {
		t.Errorf("%d mails are left, and the flow is %+v", left, r.Flow.Status())
	}
}

func TestProbeSaysWhatIsWrong(t *testing.T) {
	s := startServer(t, false)
	for _, test := range []struct {
		change func(*Config)
		want   string
	}{
		{func(*Config) {}, ""},
		{func(c *Config) { c.Password = "hunter2" }, "refused the login of billing"},
		{func(c *Config) { c.Password = "x\r\nDELE 1" }, "one line"},
		{func(c *Config) { c.StartTLS = "required" }, "offers no TLS"},
		{func(c *Config) { c.URL += "/Sent" }, "POP3 has none"},
		{func(c *Config) { c.Password, c.OAuth = "", new(s.tokens.ClientCredentials()) }, "refused the access token for billing"},
		{func(c *Config) { c.User, c.Password, c.OAuth = "shared@example.org", "", new(s.tokens.RefreshToken()) }, ""},
	} {
		c := s.config()
		test.change(c)
		err := inflow.Probe(t.Context(), inflow.Options{Scheme: Scheme(), From: c})
		if (err == nil) != (test.want == "") || err != nil && (!strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

// startGmail starts a server that never lists a mail again after RETR and QUIT.
func startGmail(t *testing.T, old bool, window int) *server {
	s := startServer(t, old)
	s.locked(func() { s.window = window })
	return s
}

func (s *server) uidls() (uidls []string) {
	s.locked(func() {
		for _, m := range s.mails {
			uidls = append(uidls, m.uidl)
		}
	})
	return uidls
}

func TestQuitWaitsForTheDisk(t *testing.T) {
	s := startGmail(t, true, 250)
	r := harness(t, s.config())
	watch := r.Watch()
	r.Start().Poll()
	disk := r.Hub.Disk(naming.DefaultHost)
	disk.Hold()
	s.add("one", "")
	if err := r.Flow.RunNow(); err != nil {
		t.Fatal(err)
	}
	r.Await("the fetch", func(flow.Status) bool { return r.Waiting() == 1 })
	watch.AwaitIdle()
	left := s.uidls()
	disk.Release()
	expect(t, r, "one")
	if len(left) != 1 || len(s.uidls()) != 0 {
		t.Errorf("the server listed %q before the sync, and %q after it", left, s.uidls())
	}
}

func TestAMailThatWasFetchedAndNotStoredStaysListed(t *testing.T) {
	for name, raw := range map[string]string{
		"too large as JSON": mailboxtest.Invoice("large") + strings.Repeat("x", sourcetest.MaxSize*9/10) + "\r\n",
		"encrypted":         mailboxtest.Encrypted,
		"unwanted":          mailboxtest.Mail("newsletter", ""),
	} {
		for _, after := range []string{"keep", "delete"} {
			t.Run(name+", "+after, func(t *testing.T) {
				t.Parallel()
				s := startGmail(t, false, 3)
				s.addRaw("left", raw)
				for _, subject := range []string{"one", "two", "three"} {
					s.addRaw(subject, mailboxtest.Invoice(subject))
				}
				c := s.config()
				c.After, c.AttachmentName = after, []string{"*.pdf"}
				r := harness(t, c).Start()
				r.Poll()
				r.Poll()
				expect(t, r, "one", "two", "three")
				if !slices.Equal(s.uidls(), []string{"left"}) {
					t.Errorf("the server lists %q", s.uidls())
				}
			})
		}
	}
}

func TestUnwantedMailDoesNotFillGmailsList(t *testing.T) {
	s := startGmail(t, false, 250)
	for i := range 250 {
		s.add(fmt.Sprint("newsletter", i), "")
	}
	s.add("invoice", "")
	c := s.config()
	c.Subject = []string{"invoice"}
	r := harness(t, c).Start()
	r.Poll()
	r.Poll()
	expect(t, r, "invoice")
}

func TestAThrottledAccountIsLeftAlone(t *testing.T) {
	s := startServer(t, false)
	s.locked(func() { s.throttles = true })
	s.add("one", "")
	s.add("two", "")
	r := harness(t, s.config()).Start()
	r.Await("the pause", func(s flow.Status) bool { return s.Error != "" })
	if status := r.Flow.Status(); !strings.Contains(status.Error, "waits 1h0m0s") || status.SetAside != 0 || s.Accepted() != 1 {
		t.Errorf("after %d connections the flow is %+v", s.Accepted(), status)
	}
}

func TestAStopStoresEveryMailThatWasAskedFor(t *testing.T) {
	t.Parallel()
	s := startServer(t, false)
	for i := range 2 * maxPipelined {
		s.add(fmt.Sprint("mail", i), "")
	}
	r, started, stopped := harness(t, s.config()), make(chan struct{}), make(chan struct{})
	watch := r.Watch()
	s.sending = sync.OnceFunc(func() {
		<-started
		watch.Stop(stopped)
	})
	r.Start()
	close(started)
	<-stopped
	if _, fetched := s.counts(); r.Waiting() != fetched || fetched < maxPipelined {
		t.Fatalf("the server sent %d mails, and %d are stored", fetched, r.Waiting())
	}
}
