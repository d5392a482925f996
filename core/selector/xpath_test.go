package selector

import (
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
		"<a>café</a>", "\ufeff<?xml version='1.0'?>\r\n<!-- note -->\r\n<a>café</a>\r\n", wide, "<a>c<![CDATA[af]]>&#233;</a>",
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

func TestWhatIsNotXMLDoesNotMatch(t *testing.T) {
	for _, body := range []string{
		"", `{"a": 1}`, "<a>", "<a></b>", "</a>", "<a/><a/>", "text <a/>", "<a>\xff</a>",
		`<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><a>&e;</a>`, `<!DOCTYPE a [<!ENTITY e "ee">]><a>&e;</a>`,
	} {
		wantAnswer(t, withBody(body), "XPATH 'true()'", no)
	}
}

func TestPastALimitTheAnswerIsUnknown(t *testing.T) {
	nested := func(depth int) *Subject {
		return withBody(strings.Repeat("<a>", depth) + strings.Repeat("</a>", depth))
	}
	wantAnswer(t, nested(maxXMLDepth), "XPATH '/a'", yes)
	wantAnswer(t, nested(maxXMLDepth+1), "XPATH '/a'", unknown)

	large := withBody("<a>" + strings.Repeat("x", maxBody) + "</a>")
	wantAnswer(t, large, "XPATH '/a'", unknown)
	wantAnswer(t, large, "JMS_SLUICE_Body LIKE '%'", unknown)

	wide := withBody("<a>" + strings.Repeat("<b/>", 5000) + "<c/></a>")
	wantAnswer(t, wide, "XPATH '//c'", yes)
	wantAnswer(t, wide, "XPATH '//*[//*[//*[//d]]]'", unknown)
}
