package smtp_test

import (
	"crypto/tls"
	"fmt"
	"mime"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	gosmtp "github.com/emersion/go-smtp"

	"github.com/google/go-cmp/cmp"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/distribution/smtp"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/oauth/oauthtest"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAMailHasItsAddressesTextHTMLAndAttachments(t *testing.T) {
	s, terms := new(server).start(t), filepath.Join(t.TempDir(), "terms.pdf")
	hubtest.WriteFile(t, terms, "%PDF\xff")
	config := s.config("{{json.name}} <{{json.email}}>")
	config.Cc, config.Bcc = []string{"{{json.cc}}", "{{json.none}}"}, []string{"audit@bücher.example", "A@example.org"}
	config.Subject, config.Text, config.HTML = "Commande n° {{.id}}", "Dear {{json.name}}\n.\nBye", "<p>{{json.name}}</p>"
	config.Attachments = []smtp.Attachment{{File: terms}, {Name: "reçu {{.id}}.json", Text: "{{toJSON .id}}"}, {Name: "b.png", Base64: "AAEC"}}
	config.AttachmentsFrom = "{{json.files}}"
	sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), sinktest.Delivery(
		`{"name": "Doé, <J@x>", "email": "j@example.org", "cc": ["a@example.org", "b@example.org"], "none": null,
		  "files": [{"name": "../x.bin", "type": "a/b\r\nX: y", "data": "/w=="}]}`, "id", "7")), "done")

	got := s.received()[0]
	equal(t, got.to, []string{"j@example.org", "a@example.org", "b@example.org", "audit@xn--bcher-kva.example"})
	header, parts := got.parse(t)
	to, _ := header.AddressList("To")
	subject, _ := new(mime.WordDecoder).DecodeHeader(header.Get("Subject"))
	equal(t, []string{to[0].Name, header.Get("Cc"), header.Get("Bcc"), subject}, []string{"Doé, <J@x>", "a@example.org, b@example.org", "", "Commande n° 7"})
	equal(t, parts, []Part{
		{"text/plain", "", "Dear Doé, <J@x>\r\n.\r\nBye"}, {"text/html", "", "<p>Doé, &lt;J@x&gt;</p>"},
		{"application/pdf", "terms.pdf", "%PDF\xff"}, {"application/json", "reçu 7.json", `"7"`},
		{"image/png", "b.png", "\x00\x01\x02"}, {"application/octet-stream", "x.bin", "\xff"},
	})
}

func TestAUTF8BodyIsTheTextAndAnyOtherAnAttachment(t *testing.T) {
	s := new(server).start(t)
	writer, long := sinktest.Connect(t, s.config("a@example.org")), strings.Repeat("é", 5000)+"\r\n.\r\n"
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery(long)), "done")
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("\xff\n", "file_name", "scan.pdf")), "done")
	_, parts := s.received()[0].parse(t)
	equal(t, parts, []Part{{"text/plain", "", long}})
	_, parts = s.received()[1].parse(t)
	equal(t, parts[1], Part{"application/pdf", "scan.pdf", "\xff\n"})
}

func TestAPropertyInAHeaderStaysText(t *testing.T) {
	s := new(server).start(t)
	config := s.config("{{.to}}")
	config.Subject = "{{.subject}}"
	writer := sinktest.Connect(t, config)
	for given, want := range map[string]string{
		"a\r\nBcc: x@example.org\n\nbody": "a Bcc: x@example.org  body",
		"=?utf-8?q?hidden?=":              "=?utf-8?q?hidden?=",
		strings.Repeat("x", 3000):         strings.Repeat("x", 3000),
		strings.Repeat("ab  ", 999) + "c": strings.Repeat("ab  ", 999) + "c",
		strings.Repeat("日本", 400):         strings.Repeat("日本", 400),
	} {
		sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("hi", "to", "a@example.org", "subject", given)), "done")
		mails := s.received()
		header, _ := mails[len(mails)-1].parse(t)
		subject, _ := new(mime.WordDecoder).DecodeHeader(header.Get("Subject"))
		equal(t, []string{subject, header.Get("Bcc")}, []string{want, ""})
	}
	for _, to := range []string{"a@example.org\r\nRCPT TO:<x@example.org>", "a@example.org\nx@example.org", "not an address", ""} {
		sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("hi", "to", to, "subject", "s")), "rejected: recipients: *")
	}
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("hi", "to", "a@example.org")), `rejected: subject: *"subject"*`)
	equal(t, len(s.received()), 5)
}

func TestEachRecipientGetsTheMailOnce(t *testing.T) {
	s := (&server{busy: true}).start(t)
	config, d := s.config("nobody@example.org", "a@example.org", "grey@example.org", "zoé@example.org"), sinktest.Delivery("hi")
	sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), d), "deferred: *451 *Greylisted for <grey@example.org>")
	s.setBusy(false)
	for range 2 { // the second time as a dead letter that was moved back
		sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), d), "rejected: sent to 2 of 4 recipients; *550 *No such user for <nobody@example.org>; 553 *SMTPUTF8*")
	}
	mails := s.received()
	equal(t, [][]string{mails[0].to, mails[1].to}, [][]string{{"a@example.org"}, {"grey@example.org"}})
	equal(t, len(mails), 2)
	equal(t, string(mails[0].raw), string(mails[1].raw))
	if want := "Message-ID: <" + d.Key + "@example.org>"; !strings.Contains(string(mails[0].raw), want) {
		t.Errorf("the mail lacks %s", want)
	}
}

func TestALongListGoesInSeveralTransactions(t *testing.T) {
	s := (&server{maxRecipients: 60}).start(t)
	var want, got []string
	for i := range 250 {
		want = append(want, fmt.Sprintf("u%03d@example.org", i))
	}
	sinktest.Expect(t, sinktest.Connect(t, s.config(want...)).Write(t.Context(), sinktest.Delivery("hi")), "done")
	for _, m := range s.received() {
		got = append(got, m.to...)
	}
	slices.Sort(got)
	equal(t, got, want)
}

func TestARefusalLeavesTheConnectionUsable(t *testing.T) {
	s := (&server{busy: true}).start(t)
	config := s.config("{{.to}}@example.org")
	config.Sender, config.Subject = "{{.from}}@example.org", "{{body}}"
	writer := sinktest.Connect(t, config)
	for _, c := range [][4]string{
		{"hub", "nobody", "hi", "rejected: *550*"}, {"nobody", "a", "hi", "rejected: *550*"}, {"grey", "a", "hi", "deferred: *451*"},
		{"hub", "a", "spam", "rejected: *554*Looks like spam*"}, {"hub", "x@elsewhere.example, a", "hi", "rejected: recipients: *"},
		{"hub", "a.b", "hi", "done"},
	} {
		sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery(c[2], "from", c[0], "to", c[1])), c[3])
	}
	config.Subject = ""
	sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), sinktest.Delivery(strings.Repeat("\xff", 2<<20), "from", "hub", "to", "a")), "rejected: *552*")
	equal(t, len(s.received()), 1)
}

func TestTLSAndPasswords(t *testing.T) {
	ca := hubtest.NewCA(t)
	secure := &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
	for _, s := range []*server{
		{tls: secure, mechanisms: []string{"PLAIN"}},
		{tls: secure, mechanisms: []string{"LOGIN"}, implicit: true},
	} {
		config := s.start(t).config("a@example.org")
		if s.implicit {
			config.URL = "smtps://" + s.addr
		}
		_, err := sinktest.Sink(t, config, nil).Connect(t.Context())
		sinktest.Expect(t, err, "failed: *certificate*")

		// A missing or wrong login is no message's fault.
		config.CAFile = ca.CertFile
		sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), sinktest.Delivery("hi")), "failed: *530*")
		config.User, config.Password = "shop", "wrong"
		_, err = sinktest.Sink(t, config, nil).Connect(t.Context())
		sinktest.Expect(t, err, "failed: *login of shop was refused with 535*")
		if !strings.Contains(err.Error(), "Not ***;") {
			t.Errorf("the server repeated the password, and the error is %q", err)
		}

		config.Password = password
		sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), sinktest.Delivery("hi")), "done")
		if got := s.received()[0]; !got.secure || got.user != "shop" {
			t.Errorf("got TLS %v and user %q", got.secure, got.user)
		}
	}
	config := new(server).start(t).config("a@example.org")
	config.StartTLS = "required"
	_, err := sinktest.Sink(t, config, nil).Connect(t.Context())
	sinktest.Expect(t, err, "failed: *does not offer STARTTLS*")
}

func TestXOAUTH2RenewsARefusedToken(t *testing.T) {
	provider := oauthtest.Start(t)
	s := (&server{mechanisms: []string{"PLAIN", "XOAUTH2"}, provider: provider}).start(t)
	config := s.config("a@example.org")
	config.User, config.OAuth = "shared@example.org", new(provider.ClientCredentials())
	sink := sinktest.Sink(t, config, nil)
	for _, want := range []string{"done", "failed: *535*check user and oauth", "done"} {
		writer, err := sink.Connect(t.Context())
		if err == nil {
			err = writer.Write(t.Context(), sinktest.Delivery("hi"))
			_ = writer.Close()
		}
		sinktest.Expect(t, err, want)
		provider.Revoke()
	}
	equal(t, s.received()[1].user, "shared@example.org")
}

func TestAFaultySettingIsNamed(t *testing.T) {
	for key, spoil := range map[string]func(*smtp.Config){
		"sender":      func(c *smtp.Config) { c.Sender = "hub" },
		"recipients":  func(c *smtp.Config) { c.Recipients = nil },
		"subject":     func(c *smtp.Config) { c.Subject = "{{.a" },
		"html_file":   func(c *smtp.Config) { c.HTMLFile = filepath.Join(t.TempDir(), "missing") },
		"headers":     func(c *smtp.Config) { c.Headers = map[string]string{"bcc": "x"} },
		"attachments": func(c *smtp.Config) { c.Attachments = []smtp.Attachment{{Name: "a"}} },
		"password":    func(c *smtp.Config) { c.Password = "x" },
	} {
		config := (&server{addr: "127.0.0.1:25"}).config("a@example.org")
		spoil(config)
		sinktest.Expect(t, config.Validate(), "failed: "+key+": *")
	}
}

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.FarEnd {
		var overQuota atomic.Bool
		s := (&server{refuse: func(command, _ string, _ int) error {
			if command == "DATA" && overQuota.Load() {
				return &gosmtp.SMTPError{Code: 550, EnhancedCode: gosmtp.EnhancedCode{5, 4, 5}, Message: "Daily user sending limit exceeded"}
			}
			return nil
		}}).start(t)
		link, config := sinktest.NewProxy(t, s.addr), s.config("{{.to}}@example.org")
		config.URL = "smtp://" + link.Addr
		return sinktest.FarEnd{
			Scheme: smtp.Scheme(), Config: config, Ordered: true, SetDown: link.SetDown, CutAfter: link.CutAfter, RefuseAccount: overQuota.Store,
			Message: func(body string) *message.Message { return sinktest.Message(body, "to", "a") },
			Poison:  sinktest.Message("poison", "to", "nobody"), PoisonDetail: "550",
			Received: func() (bodies []string) {
				for _, m := range s.received() {
					_, parts := m.parse(t)
					bodies = append(bodies, strings.TrimSuffix(parts[0].Content, "\r\n"))
				}
				return bodies
			},
		}
	})
}

func TestResultsForRecipientsSurviveACrash(t *testing.T) {
	s := (&server{busy: true}).start(t)
	harness := sinktest.NewHarness(t, smtp.Scheme(), s.config("a@example.org", "grey@example.org"))
	harness.Send(sinktest.Message("hi"))
	flow := harness.Start()
	sinktest.Eventually(t, "grey has been deferred twice", func() bool { return flow.Status().Failures >= 2 })
	harness.Hub = harness.Hub.Crash()
	flow.Stop()
	s.setBusy(false)
	harness.Start()
	harness.AwaitEmpty()

	mails := s.received()
	equal(t, len(mails), 2)
	equal(t, [][]string{mails[0].to, mails[1].to}, [][]string{{"a@example.org"}, {"grey@example.org"}})
	equal(t, string(mails[0].raw), string(mails[1].raw))
}

func TestARotatedRefreshTokenSurvivesACrash(t *testing.T) {
	provider := oauthtest.Start(t)
	s := (&server{mechanisms: []string{"XOAUTH2"}, provider: provider}).start(t)
	config := s.config("a@example.org")
	config.User, config.OAuth = "shop@example.org", new(provider.RefreshToken())
	harness := sinktest.NewHarness(t, smtp.Scheme(), config)
	for range 3 {
		harness.Send(sinktest.Message("hi"))
		flow := harness.Start()
		harness.AwaitEmpty()
		flow.Stop()
		harness.Hub = harness.Hub.Crash()
	}
	equal(t, []int{len(s.received()), provider.Issued()}, []int{3, 3})
}

func TestOneDeadAddressInAListHoldsUpNobodyElse(t *testing.T) {
	const sent = 30
	s := new(server).start(t)
	harness := sinktest.NewHarness(t, smtp.Scheme(), s.config("a@example.org", "nobody@example.org"))
	for range sent {
		harness.Send(sinktest.Message("hi"))
	}
	flow := harness.Start()
	sinktest.Eventually(t, "each has had its turn", func() bool { return flow.Status().Holding || flow.Status().DeadLetters == sent })
	equal(t, []any{flow.Status().Holding, len(s.received())}, []any{false, sent})
}
