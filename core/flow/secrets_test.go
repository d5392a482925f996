package flow_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/endpoint"
)

func TestSecretsAreHiddenAndTheRestStaysLegible(t *testing.T) {
	for _, c := range []struct{ url, text, want string }{
		{"https://a.example/hooks/secret", "Cannot POST /hooks/secret", "Cannot POST /***"},
		{"https://a.example/hooks/secret", `Get "https://a.example/hooks/secret": EOF`, `Get "https://a.example/***": EOF`},
		{"https://a.example/hooks/secret", `{"path":"\/hooks\/secret"} next=%2Fhooks%2Fsecret`, `{"path":"/***"} next=/***`},
		{"https://a.example/hooks/T0K3N9/{{.kind}}", "no hook T0K3N9 at /hooks/T0K3N9/order", "no hook *** at /***order"},
		{"https://a.example/a%20b", "no /a%20b, no /a b", "no /***, no /***"},
		{"https://a.example/?key=ab%2Bcd12&v=2", "bad key ab+cd12 in /?key=ab%2Bcd12&v=2", "bad key *** in /?***"},
		{"https://a.example/orders", "/queue/orders has no orders", "/queue/orders has no orders"},
		{"https://q.example/q", "https://q.example and /queue/a", "https://q.example and /queue/a"},
		{"https://a.example/", "1/2 done", "1/2 done"},
		{"ftp://ann:guest@a.example/Drop2026", "ftp://ann:guest@a.example/Drop2026: guest", "ftp://ann:***@a.example/Drop2026: guest"},
		{"nats://s3cr3t@a.example", "bad token s3cr3t", "bad token ***"},
	} {
		if got := flow.SecretsOf(endpoint.SecretParts{User: strings.HasPrefix(c.url, "nats:")}, &endpoint.Settings{URL: c.url}).Redact(c.text); got != c.want {
			t.Errorf("with %s: got %q, want %q", c.url, got, c.want)
		}
	}
}

func TestACleanedErrorKeepsItsCauseAndHasACleanSummary(t *testing.T) {
	secrets := flow.SecretsOf(endpoint.SecretParts{}, &endpoint.Settings{URL: "https://a.example/T0K3N9"})
	err := secrets.RedactError(flow.Summarize(fmt.Errorf("T0K3N9: %w", io.EOF), "T0K3N9 failed"))
	if err.Error() != "***: EOF" || !errors.Is(err, io.EOF) || flow.Summary(err) != "*** failed" {
		t.Fatalf("%v, in short %s", err, flow.Summary(err))
	}
}
