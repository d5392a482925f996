package spec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestMailSettingsAreChecked(t *testing.T) {
	cert := hubtest.NewCA(t).Server()
	tls := fmt.Sprintf("{cert_file: %q, key_file: %q}", cert.CertFile, cert.KeyFile)
	for _, test := range []struct{ config, want string }{
		{`mailboxes: {"orders@*": orders, "*": {to: /topic/mail, emit: raw}}`, ""},
		{`mailboxes: {orders: /queue/orders}`, `write "orders@*"`},
		{`mailboxes: {"@example.org": /queue/orders}`, `write "*@example.org"`},
		{`mailboxes: {"a@*": {emit: raw}}`, `"to" is required`},
		{"listen: {smtp: {starttls: " + tls + "}}\nsmtp: {require_tls: true}", ""},
		{"listen: {smtp: \"localhost:0\"}\nsmtp: {require_tls: true}", "needs tls or starttls"},
		{"listen: {smtp: {starttls: " + tls + ", tls: " + tls + "}}", "not both"},
		{"listen: {amqp: {starttls: " + tls + "}}", "only SMTP has STARTTLS"},
		{`flows: {a: {to: a, from: {url: "imap://a@b@localhost", since: 2026-01-31, sender: "*@b", starttls: off}}}`, ""},
		{`flows: {a: {to: a, from: {url: "pop3://a@localhost", after: move}}}`, "keep"},
	} {
		_, err := Parse("sluice.yaml", []byte(test.config), Options{})
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.config, err, test.want)
		}
	}
}
