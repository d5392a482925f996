package smtp_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	gosmtp "github.com/emersion/go-smtp"

	"github.com/sluicemq/sluice/distribution/sinktest"
)

func reply(code int, text string) error {
	return &gosmtp.SMTPError{Code: code, EnhancedCode: gosmtp.NoEnhancedCode, Message: text}
}

func addresses(prefix string, n int) (list []string) {
	for i := range n {
		list = append(list, fmt.Sprintf("%s%03d@example.org", prefix, i))
	}
	return list
}

func (s *server) served() (recipients []string) {
	for _, m := range s.received() {
		recipients = append(recipients, m.to...)
	}
	slices.Sort(recipients)
	return recipients
}

func TestARefusalOfTheAccountIsAnOutage(t *testing.T) {
	for _, c := range []struct {
		command string
		code    int
		text    string
		want    string
	}{
		{"DATA", 550, "5.4.5 Try again tomorrow", "failed"},
		{"RCPT", 550, "5.7.1 Daily SMTP relay limit exceeded for user", "failed"},
		{"DATA", 554, "5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", "failed"},
		{"DATA", 550, "5.1.8 Access denied, bad outbound sender", "failed"},
		{"DATA", 554, "Message rejected: Sending paused for this account", "failed"},
		{"DATA", 554, "5.7.1 <DATA>: Data command rejected: only 10 messages per day", "failed"},
		{"DATA", 554, "5.2.252 SendAsDenied; shop@example.org not allowed to send as hub@example.org", "failed"},
		{"RCPT", 554, "5.7.1 <unknown[192.0.2.1]>: Client host rejected: Access denied", "failed"},
		{"RCPT", 534, "5.7.9 Log in with a browser", "failed"},
		{"MAIL", 550, "Not for you", "failed"},
		{"MAIL", 552, "Too much", "rejected"},
		{"MAIL", 550, "Message size exceeds the limit", "rejected"},
		{"RCPT", 552, "5.2.2 Quota exceeded (mailbox for user is full)", "rejected"},
		{"RCPT", 550, "5.1.1 <sending quota@example.org>: User unknown", "rejected"},
		{"RCPT", 554, "5.7.1 <a@example.org>: Relay access denied", "rejected"},
		{"DATA", 550, "5.7.1 Looks like spam", "rejected"},
	} {
		s := (&server{refuse: func(command, _ string, _ int) error {
			if command == c.command {
				return reply(c.code, c.text)
			}
			return nil
		}}).start(t)
		err := sinktest.Connect(t, s.config("a@example.org")).Write(t.Context(), sinktest.Delivery("hi"))
		sinktest.Expect(t, err, fmt.Sprintf("%s: *%d %s*", c.want, c.code, c.text))
	}
}

func TestRecipientsPastTheServersLimitGetTheMailToo(t *testing.T) {
	for _, c := range []struct {
		command string
		code    int
		text    string
	}{
		{"RCPT", 552, "5.5.3 Too many recipients"}, {"RCPT", 552, "No more"}, {"RCPT", 550, "Too many recipients"}, {"DATA", 552, "Too many recipients"},
	} {
		s := (&server{refuse: func(command, _ string, accepted int) error {
			if command == c.command && (accepted > 7 || accepted == 7 && command == "RCPT") {
				return reply(c.code, c.text)
			}
			return nil
		}}).start(t)
		want := addresses("u", 120)
		sinktest.Expect(t, sinktest.Connect(t, s.config(want...)).Write(t.Context(), sinktest.Delivery("hi")), "done")
		equal(t, s.served(), want)
	}
}

func TestAServerThatTakesNoMoreRecipientsForNowIsTriedLater(t *testing.T) {
	left := 3
	s := (&server{refuse: func(command, _ string, _ int) error {
		if command != "RCPT" {
			return nil
		} else if left == 0 {
			return reply(552, "5.5.3 Too many recipients")
		}
		left--
		return nil
	}}).start(t)
	all := addresses("u", 10)
	sinktest.Expect(t, sinktest.Connect(t, s.config(all...)).Write(t.Context(), sinktest.Delivery("hi")), "deferred: *552*")
	equal(t, s.served(), all[:3])
}

func TestAnswersBeforeTheServerHangsUpAreKept(t *testing.T) {
	faults := 0
	s := (&server{busy: true, refuse: func(command, address string, _ int) error {
		switch {
		case command == "MAIL":
			faults = 0
		case faults >= 20:
			return reply(421, "4.7.0 Too many errors")
		case !strings.HasPrefix(address, "u") && command == "RCPT":
			faults++
		}
		return nil
	}}).start(t)
	good, grey := addresses("u", 2), addresses("grey", 25)
	config, d := s.config(slices.Concat(good[:1], addresses("nobody", 45), grey, good[1:])...), sinktest.Delivery("hi")
	sinktest.Expect(t, sinktest.Connect(t, config).Write(t.Context(), d), "deferred: *451*")
	equal(t, s.served(), good)
}
