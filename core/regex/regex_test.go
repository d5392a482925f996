package regex

import (
	"strings"
	"testing"
)

func TestExpressionsMatchAsInRabbitMQ(t *testing.T) {
	for _, c := range []struct{ source, matched, missed string }{
		{"orders", "orders my.orders.eu", "order Orders"},
		{`^audit-\d+$`, "audit-7", "audit- audit-7x"},
		{`^(?!amq\.).*`, "work amqp", "amq.default"},
		{`(?<!\.secret)$`, "a.public", "a.secret"},
		{`^(\w+)\.\1$`, "a.a", "a.b"},
		{`^(?!x)[[:digit:]]\w$`, "1a", "aa 1é"},
		{`^..$`, "é ab", "éé"},
		{`^(?!é)..$`, "è", "é"},
		{`^\Qa.b\E$`, "a.b", "axb"},
		{".*", "a", ""},
	} {
		r, err := Compile(c.source)
		if err != nil {
			t.Fatal(err)
		}
		for want, names := range map[bool]string{true: c.matched, false: c.missed} {
			for name := range strings.FieldsSeq(names) {
				if r.Match(name) != want {
					t.Errorf("%s on %s should be %v", c.source, name, want)
				}
			}
		}
	}
}

func TestAMatchThatWouldNeverEndFails(t *testing.T) {
	r, err := Compile(`^(?!(a+)+$)`)
	if err != nil || r.Match(strings.Repeat("a", 200)+"b") || !r.Match("ab") {
		t.Errorf("the time limit does not hold: %v", err)
	}
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		"(a":                             "missing closing )",
		`^(?!\Qa.b\E)`:                   `has \Q`,
		`a\hb`:                           `has \h`,
		strings.Repeat("a", MaxLength+1): "16 KiB",
	} {
		if _, err := Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s gave %v, want %q", source, err, want)
		}
	}
}
