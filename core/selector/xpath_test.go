package selector

import (
	"context"
	"errors"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluicemq/sluice/core/message"
)

func withBody(body string) *Subject { return &Subject{Message: &message.Message{Body: []byte(body)}} }

var xpathAnswers = map[truth][]string{
	yes: {
		"XPATH '/order'", "xpath '//item[@price > 10]'", "XPATH '/order/item[2] = ''ink'''", `XPATH '//item[text()="pen"]' AND n = 10`,
		"XPATH 'sum(//@price) = 25'", "XPATH 'count(//item)'", "XPATH 'string(/)'", `XPATH 'contains(/order, "nin")'`,
		"XPATH '//item[last()][@price = 20]'", "XPATH '//nothing | //item'", `XPATH 'not(//a[. = "matches("])'`,
		"JMS_BEA_SELECT('xpath', '/order/item/text()') = 'pen'", "JMS_BEA_SELECT('xpath', '/order/@id') > 6",
		`XPATH 'not(count(//a)) and not (normalize-space(//a)) and not(not(")")) and not(//a) and //item[not(@price = 5)]'`,
		"JMS_BEA_SELECT('xpath', 'count(//item)') = 2", "JMS_BEA_SELECT('xpath', '/nothing') IS NULL",
	},
	no: {"XPATH '/item'", "XPATH '/order/@id = 8'", "XPATH 'count(//nothing)'", "XPATH 'string(//nothing)'", "XPATH 'number(/order)'"},
}

func TestXPath(t *testing.T) {
	for want, texts := range xpathAnswers {
		for _, text := range texts {
			wantAnswer(t, order(), text, want)
		}
	}
}

func TestXMLReadsTheSameHoweverItWasSaved(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="UTF-16"?><a>café</a>`)
	if err != nil {
		t.Fatal(err)
	}
	for _, body := range []string{
		"<a>café</a>", "\ufeff<?xml version='1.0'?>\r\n<!-- note -->\r\n<a>café</a>\r\n", wide, wide[2:], "<a>c<![CDATA[af]]>&#233;</a>",
		"<?xml version='1.0' encoding='ISO-8859-1'?><a>caf\xe9</a>", "<?xml version='1.0' encoding='utf-16'?><a>café</a>",
		`<!DOCTYPE a SYSTEM "a.dtd"><?style x?><a xmlns="urn:x">café</a>`,
	} {
		wantAnswer(t, withBody(body), `XPATH '/a[text() = "café"] and count(/*) = 1 and not(/a/@*)'`, yes)
	}
}

func TestNamespacesGoByPrefixOrByName(t *testing.T) {
	subject := withBody(`<s:a xmlns:s="urn:x" s:id="1"><b xmlns="urn:x"/></s:a>`)
	wantAnswer(t, subject, `XPATH '/s:a[@s:id = 1]/b'`, yes)
	wantAnswer(t, subject, `XPATH '/*[local-name() = "a"]/*[namespace-uri() = "urn:x"]'`, yes)
}

func TestWhatIsNotXMLAtAllDoesNotMatch(t *testing.T) {
	for _, body := range []string{
		"", " ", `{"a": 1}`, "</a>", "text <a/>", "<3", "<34>Oct 11 su: failed", "<ann@example.org> wrote", "\x89PNG\r\n",
		"<!DOCTYPE html><html><br>&nbsp;</html>", "<HTML><p></HTML>", `"` + strings.Repeat("x", 2<<20) + `"`,
	} {
		wantAnswer(t, withBody(body), "XPATH 'true()'", no)
		wantAnswer(t, withBody(body), "JMS_BEA_SELECT('xpath', '/a') IS NULL", yes)
	}
}

func TestEntitiesOfPlainTextAreReplaced(t *testing.T) {
	const doctype = `<!DOCTYPE a SYSTEM "[.dtd" [ <!-- a ' note --> <!ELEMENT a ANY> <!ATTLIST a b CDATA #IMPLIED>
		<!ENTITY e "caf&#233;"> <!ENTITY e "later"> <!ENTITY co 'R&amp;D > "x"'> <!ENTITY unused SYSTEM "secret.txt"> <!ENTITY % p "x"> ]>`
	subject := withBody(doctype + `<a b="&e;">&co;</a>`)
	wantAnswer(t, subject, `XPATH '/a[@b = "café"]' AND JMS_BEA_SELECT('xpath', '/a') = 'R&D > "x"'`, yes)
}

// wantUndecided also checks that no other way of asking gives an answer.
func wantUndecided(t *testing.T, subject *Subject, text, cause string) {
	t.Helper()
	for _, text := range []string{text, "NOT (" + text + ")"} {
		s := mustParse(t, text)
		matches, err := s.Decide(subject)
		if matches || err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s of %.80q: got %v, %v; want the cause %q", text, subject.Message.Body, matches, err, cause)
		}
		if _, known := s.MatchesQuickly(subject); known || s.Matches(subject) {
			t.Errorf("%s of %.80q has an answer", text, subject.Message.Body)
		}
	}
}

func nested(depth int) string { return strings.Repeat("<a>", depth) + strings.Repeat("</a>", depth) }

func TestXMLThatCannotBeReadIsUndecided(t *testing.T) {
	wantAnswer(t, withBody(nested(maxXMLDepth)), "XPATH '/a'", yes)
	for cause, bodies := range map[string][]string{
		"nested over 100 deep":         {nested(maxXMLDepth + 1)},
		"no more than 1.0 MiB":         {"<a>" + strings.Repeat("x", 1<<20) + "</a>"},
		"line 2 of the body is not we": {"<a>\n", "<a>\n</secret>", "<a/>\n<a/>", "<a/>\nsecret", "<a\nb=secret/>", "<a>\n<!DOCTYPE a></a>", strings.Repeat(" ", 600) + "\n<a>"},
		"not well-formed XML 1.0":      {`<?xml version="1.1"?><a/>`},
		"is not UTF-8":                 {"<a>\xff</a>"},
		"encoding that is not known":   {`<?xml version="1.0" encoding="secret"?><a/>`},
		"UTF-32":                       {"<\x00\x00\x00a\x00\x00\x00", "\xff\xfe\x00\x00<\x00\x00\x00"},
		"a default value":              {`<!DOCTYPE a [<!ATTLIST a secret CDATA "yes">]><a/>`},
		"a parameter entity":           {`<!DOCTYPE a [<!ENTITY % p "<!ENTITY e 'first'>"> %p; <!ENTITY e "second">]><a>&e;</a>`},
		"over 64 KiB":                  {`<!DOCTYPE a [<!ENTITY e "` + strings.Repeat("x", maxDoctype) + `">]><a/>`},
		"entities may add":             {`<!DOCTYPE a [<!ENTITY e "` + strings.Repeat("x", 2000) + `">]><a>` + strings.Repeat("&e;", 600) + "</a>"},
		"an entity that": {
			"<a>&secret;</a>", "<a>R&D</a>", `<!DOCTYPE a SYSTEM "a.dtd"><a>&e;</a>`,
			`<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt"> <!ENTITY e "later">]><a>&e;</a>`,
			`<!DOCTYPE a [<!ENTITY e "<b/>">]><a>&e;</a>`, `<!DOCTYPE a [<!ENTITY e "&#60;b/>">]><a>&e;</a>`,
			`<!DOCTYPE a [<!ENTITY d "x"><!ENTITY e "&d;&d;">]><a>&e;</a>`,
		},
	} {
		for _, body := range bodies {
			wantUndecided(t, withBody(body), "XPATH '/a'", cause)
			wantUndecided(t, withBody(body), "JMS_BEA_SELECT('xpath', '/a') IS NULL", cause)
		}
	}
}

func TestAnExpressionThatCannotBeFinishedIsUndecided(t *testing.T) {
	wide := withBody("<a>" + strings.Repeat("<b/>", 5000) + "<c/></a>")
	wantAnswer(t, wide, "XPATH '//c'", yes)
	wantUndecided(t, wide, "XPATH '//*[//*[//*[//d]]]'", "over 2000000 steps")
	wantUndecided(t, withBody("<a>secret</a>"), "XPATH 'sum(string(/a)) > 1'", "a value that it cannot take")
}

func TestALongOrCompressedBodyIsUndecided(t *testing.T) {
	wantUndecided(t, withBody(strings.Repeat("x", 1<<20+1)), "JMS_SLUICE_Body LIKE '%'", "no more than 1.0 MiB")
	packed := withBody("\x1f\x8b\x08")
	packed.Message.ContentEncoding = "GZIP:UTF-8"
	wantUndecided(t, packed, "JMS_SLUICE_Body LIKE '%a%'", "compressed with gzip")
	wantUndecided(t, packed, "XPATH '/a'", "compressed with gzip")
	packed.Message.ContentEncoding = "binary"
	wantAnswer(t, packed, "XPATH '/a' OR JMS_SLUICE_Body LIKE '%a%'", no)
}

func TestTheRestOfASelectorMayDecideIt(t *testing.T) {
	subject := order()
	subject.Message.Body = []byte("<a>&e;</a>")
	expand := strings.NewReplacer("?", "XPATH '/a'", "#", "JMS_BEA_SELECT('xpath', '/a')").Replace
	for want, texts := range map[bool][]string{
		true: {"? OR n = 10", "n = 10 OR ?", "NOT (? AND n = 9)", "(# = missing) IS NULL", "(? OR on) = TRUE"},
		false: {
			"? AND n = 9", "n = 9 AND ?", "? AND missing = 1", "NOT (? OR missing = 1)", "# > missing", "missing + # > 1",
			"# BETWEEN missing AND 5",
		},
	} {
		for _, text := range texts {
			if got, err := mustParse(t, expand(text)).Decide(subject); got != want || err != nil {
				t.Errorf("%s: got %v, %v", text, got, err)
			}
		}
	}
	for _, text := range []string{"? AND n = 10", "? OR n = 9", "# + 1 > 2", "# IN ('a')", "# LIKE 'a'", "# BETWEEN 1 AND 2", "(?) = TRUE"} {
		wantUndecided(t, subject, expand(text), "entity")
	}
	if _, err := mustParse(t, expand("? OR missing = 1")).Decide(subject); err == nil {
		t.Error("an unknown operand of OR decided it")
	}
	if matches, err := (*Selector)(nil).Decide(subject); !matches || err != nil {
		t.Errorf("no selector: got %v, %v", matches, err)
	}
}

func TestAnExaminationReadsMoreUntilItsDeadline(t *testing.T) {
	examine := func(body string) *Examination { return &Examination{Subject: *withBody(body)} }
	large := examine("<a>" + strings.Repeat("x", 2<<20) + "<b/></a>")
	for text, want := range map[string]bool{"XPATH '/a/b'": true, "XPATH '/b'": false, "JMS_SLUICE_Body LIKE '%<b/>%'": true} {
		if got, err := large.Decide(t.Context(), mustParse(t, text)); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	root := mustParse(t, "XPATH '/a'")
	for cause, body := range map[string]string{
		"no more than 16 MiB":   "<a>" + strings.Repeat("x", 16<<20) + "</a>",
		"over 1000000 elements": "<a>" + strings.Repeat("<b"+strings.Repeat(` c=""`, 999)+"/>", 1001) + "</a>",
	} {
		if _, err := examine(body).Decide(t.Context(), root); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	body := "<a>" + strings.Repeat("<b/>", 5000) + "</a>"
	if _, err := examine(body).Decide(ended, root); !errors.Is(err, context.Canceled) {
		t.Errorf("while parsing: got %v", err)
	}
	parsed := examine(body)
	if _, err := parsed.Decide(t.Context(), root); err != nil {
		t.Fatal(err)
	}
	if _, err := parsed.Decide(ended, mustParse(t, "XPATH '//*[//*[//d]]'")); !errors.Is(err, context.Canceled) {
		t.Errorf("while evaluating: got %v", err)
	}
}
