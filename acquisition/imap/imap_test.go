package imap

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/acquisition/internal/mailbox/mailboxtest"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

func TestConformance(t *testing.T) {
	for _, mode := range []struct {
		name, after, moveTo string
		bare, continuous    bool
	}{
		{name: "keep", after: "keep"},
		{name: "delete", after: "delete"},
		{name: "move while idling", after: "move", moveTo: "Done", continuous: true},
		{name: "move without extensions", after: "move", moveTo: "Done", bare: true},
	} {
		t.Run(mode.name, func(t *testing.T) {
			t.Parallel()
			sourcetest.Run(t, Scheme(), func(t *testing.T) sourcetest.FarEnd {
				s := startServer(t, func(s *server) { s.bare = mode.bare })
				c := s.config()
				c.After, c.MoveTo, c.Continuous = mode.after, mode.moveTo, &mode.continuous
				far := sourcetest.FarEnd{Config: c, Add: s.add, SetDown: s.SetDown, CutAfter: s.CutAfter, AddUnreadable: func() []byte {
					s.addTo(inbox, mailboxtest.Unreadable)
					return []byte(mailboxtest.Unreadable)
				}}
				far.Throttle = func() { s.throttles.Store(true) }
				if mode.after != "keep" {
					far.Left = func() int { return s.count(inbox) }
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

func TestAnUnchangedFolderCostsNoListingAndNoBodies(t *testing.T) {
	s := startServer(t)
	s.add("one", "")
	s.add("two", "")
	r := harness(t, s.config()).Start()
	expect(t, r, "one", "two")
	if s.searches.Load() != 1 || s.Accepted() != 1 {
		t.Errorf("%d listings on %d connections", s.searches.Load(), s.Accepted())
	}
	r.Crash()
	s.add("three", "")
	expect(t, r.Start(), "three")
	if unseen := *s.status(inbox).NumUnseen; s.bodies.Load() != 3 || unseen != 3 {
		t.Errorf("%d bodies were fetched, and %d mails are still unread", s.bodies.Load(), unseen)
	}
}

func TestIdleBringsMailWithoutAPoll(t *testing.T) {
	s := startServer(t)
	c := s.config()
	c.Continuous = new(true)
	r := harness(t, c).Start()
	r.Await("IDLE", func(flow.Status) bool { return s.idles.Load() > 0 })
	s.add("news", "")
	expect(t, r, "news")
	if s.Accepted() != 1 {
		t.Errorf("%d connections", s.Accepted())
	}
	s.SetDown(true)
	s.add("after a cut", "")
	s.SetDown(false)
	expect(t, r, "after a cut")
}

func TestAFolderMadeAnewIsReadAgain(t *testing.T) {
	s := startServer(t)
	const folder = "Factures/Reçues"
	c := s.config()
	c.URL += "/" + folder
	s.must(s.user.Create(folder, nil))
	s.addTo(folder, mailboxtest.Mail("old", ""))
	r := harness(t, c).Start()
	expect(t, r, "old")

	s.must(s.user.Delete(folder))
	s.must(s.user.Create(folder, nil))
	s.addTo(folder, mailboxtest.Mail("new under the same UID", ""))
	r.Poll()
	expect(t, r, "new under the same UID")
}

func TestUnwantedMailStaysUnfetchedUntilTheFilterChanges(t *testing.T) {
	s := startServer(t)
	s.add("Newsletter", "")
	s.add("Your INVOICE 7", "")
	c := s.config()
	c.After, c.Subject = "delete", []string{"*invoice*"}
	r := harness(t, c).Start()
	expect(t, r, "Your INVOICE 7")
	if s.bodies.Load() != 1 || s.count(inbox) != 1 {
		t.Fatalf("%d bodies were fetched, and %d mails are left", s.bodies.Load(), s.count(inbox))
	}
	r.Crash()
	c.Subject = nil
	expect(t, r.Start(), "Newsletter")
}

func TestMailWithoutAttachmentsIsFetchedOnceAndNotDeleted(t *testing.T) {
	s := startServer(t)
	s.add("only words", "")
	c := s.config()
	c.After, c.Emit = "delete", "attachments"
	r := harness(t, c).Start()
	r.ExpectNoMore()
	r.Crash()
	r.Start().ExpectNoMore()
	if s.bodies.Load() != 1 || s.count(inbox) != 1 {
		t.Fatalf("%d bodies were fetched, and %d mails are left", s.bodies.Load(), s.count(inbox))
	}
}

func TestAMoveInStepsNeitherLosesNorMultipliesMail(t *testing.T) {
	s := startServer(t, func(s *server) { s.bare = true })
	s.full.Store(true)
	s.add("one", "")
	s.add("two", "")
	c := s.config()
	c.After, c.MoveTo = "move", "Done"
	r := harness(t, c).Start()
	expect(t, r, "one", "two")
	if status := r.Flow.Status(); s.count(inbox) != 2 || !strings.Contains(status.Error, "no room") {
		t.Fatalf("%d mails are left, and the flow is %+v", s.count(inbox), status)
	}
	s.undeletable.Store(true)
	s.full.Store(false)
	r.ExpectNoMore()
	s.undeletable.Store(false)
	r.ExpectNoMore()
	if s.count(inbox) != 0 || s.count("Done") != 2 {
		t.Fatalf("%d mails are left and %d moved", s.count(inbox), s.count("Done"))
	}
}

func TestAMailThatBreaksTheConnectionBlocksNoOther(t *testing.T) {
	s := startServer(t)
	for _, subject := range []string{"one", "two", "three"} {
		s.add(subject, "")
	}
	s.poison.Store(2)
	r := harness(t, s.config()).Start()
	expect(t, r, "one", "three")
	if status := r.Flow.Status(); status.SetAside != 1 || !strings.Contains(status.Error, "mail 2") {
		t.Fatalf("the flow is %+v", status)
	}
	s.poison.Store(0)
	r.Poll()
	expect(t, r, "two")
}

func TestASilentServerTimesOut(t *testing.T) {
	s := startServer(t)
	s.add("one", "")
	s.mute.Store(true)
	c := s.config()
	c.Timeout = 200 * time.Millisecond
	r := harness(t, c).Start()
	r.Await("the time-out", func(s flow.Status) bool { return strings.Contains(s.Error, "silent for longer than timeout") })
}

func TestARotatedRefreshTokenSurvivesACrash(t *testing.T) {
	s := startServer(t, func(s *server) { s.tokens = oauthtest.Start(t) })
	c := s.config()
	c.User, c.Password, c.OAuth = "shared@example.org", "", new(s.tokens.RefreshToken())
	s.add("one", "")
	r := harness(t, c).Start()
	expect(t, r, "one")
	r.Crash()
	s.add("two", "")
	expect(t, r.Start(), "two")

	s.tokens.Revoke()
	s.SetDown(true)
	s.SetDown(false)
	s.add("three", "")
	r.Poll()
	expect(t, r, "three")
}

func TestProbeSaysWhatIsWrong(t *testing.T) {
	ca := hubtest.NewCA(t)
	plain := startServer(t, func(s *server) { s.tokens = oauthtest.Start(t) })
	secure := startServer(t, func(s *server) { s.tls = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}} })
	for _, test := range []struct {
		server *server
		change func(*Config)
		want   string
	}{
		{plain, func(*Config) {}, ""},
		{plain, func(c *Config) { c.Password = "hunter2" }, "refused the login of billing"},
		{plain, func(c *Config) { c.URL += "/Nowhere" }, `the folder "Nowhere" cannot be opened`},
		{plain, func(c *Config) { c.StartTLS = "required" }, "offers no TLS"},
		{plain, func(c *Config) { c.Password, c.OAuth = "", new(plain.tokens.ClientCredentials()) }, "refused the access token for billing"},
		{plain, func(c *Config) {
			c.User, c.Password, c.OAuth = "shared@example.org", "", new(plain.tokens.ClientCredentials())
		}, ""},
		{secure, func(c *Config) { c.CAFile = ca.CertFile }, ""},
		{secure, func(*Config) {}, "certificate signed by unknown authority"},
		{secure, func(c *Config) { c.StartTLS = "off" }, "refused the login"},
		{plain, func(c *Config) { c.URL = "imap://" + plain.Addr().String() }, "user: is required"},
		{plain, func(c *Config) { c.Password += "\n" }, "one line"},
		{plain, func(c *Config) { c.After = "move" }, "needs move_to"},
		{plain, func(c *Config) { c.After, c.MoveTo = "move", "inbox" }, "same folder"},
		{plain, func(c *Config) { c.Since = "01/02/2026" }, "since: expected a date"},
	} {
		c := test.server.config()
		test.change(c)
		err := inflow.Probe(t.Context(), inflow.Options{Scheme: Scheme(), From: c})
		if (err == nil) != (test.want == "") || err != nil && (!strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestARangeOfUIDsIsCountedBeforeItIsExpanded(t *testing.T) {
	if uids, err := expand(imap.UIDSet{{Start: 7, Stop: 7}, {Start: 2, Stop: 3}}); err != nil || !slices.Equal(uids, []imap.UID{2, 3, 7}) {
		t.Errorf("got %v, %v", uids, err)
	}
	if uids, err := expand(imap.UIDSet{{Start: 1, Stop: maxMails}, {Start: 1 << 30, Stop: 1 << 30}}); err == nil {
		t.Errorf("got %d UIDs", len(uids))
	}
}

func TestMailWhoseFilesCannotBeSeenStaysAndKeepsTheFlowUnhealthy(t *testing.T) {
	s := startServer(t)
	s.addTo(inbox, mailboxtest.Encrypted)
	s.addTo(inbox, "Subject: both\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n"+mailboxtest.Encrypted+"--b\r\n"+mailboxtest.Invoice("")+"--b--\r\n")
	s.addTo(inbox, mailboxtest.Invoice("plain"))
	c := s.config()
	c.After, c.Emit, c.AttachmentName = "delete", "attachments", []string{"*.pdf"}
	r := harness(t, c).Start()
	expect(t, r, "both", "plain")
	for range 2 {
		status := r.Flow.Status()
		if status.Healthy || status.LastSuccess.After(status.LastMessage) || status.SetAside != 2 || !strings.Contains(status.Error, "encrypted or damaged") {
			t.Fatalf("the flow is %+v", status)
		}
		r.Crash()
		r.Start().ExpectNoMore()
	}
	if s.count(inbox) != 2 || s.bodies.Load() != 3 {
		t.Fatalf("%d mails are left, and %d bodies were fetched", s.count(inbox), s.bodies.Load())
	}
	r.Crash()
	c.AttachmentName = []string{"*.pdf", "smime.p7m"}
	expect(t, r.Start(), "encrypted", "both", "both")
	if status := r.Flow.Status(); !status.Healthy || s.count(inbox) != 0 {
		t.Errorf("%d mails are left, and the flow is %+v", s.count(inbox), status)
	}
}
