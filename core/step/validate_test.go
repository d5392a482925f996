package step_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/step/transform"
	"github.com/sluicemq/sluice/core/step/validate"
)

const orderSchema = `{"type": "object", "required": ["id"], "properties": {"id": {"type": "integer", "maximum": 9007199254740992},
"total": {"multipleOf": 0.01}, "email": {"format": "email"}}}`

func TestJSONSchemaSaysWhereABodyIsWrong(t *testing.T) {
	for _, schema := range []string{orderSchema, "\uFEFF" + orderSchema, utf16(orderSchema)} {
		s := open(t, validate.Kind, "{json_schema: 'my order #1.json'}", files{"my order #1.json": schema})
		s.makes(text(`{"id": 1, "total": 19.99, "email": "x"}`), `{"id": 1, "total": 19.99, "email": "x"}`)
		s.rejects(text(`{}`), "missing property 'id'")
		s.rejects(text(`{"id": "1"}`), "at '/id': got string, want integer")
		s.rejects(text(`{"id": 9007199254740993}`), "at '/id': maximum")
		s.rejects(text("{\n\"id\": 1,}"), "not JSON: line 2")
		s.rejects(text(`{"id": 1} {}`), "more after the first value")
		s.rejects(text("{\"id\": 1, \"x\": \"caf\xe9\"}"), "not UTF-8")
		s.rejects(text(``), "it is empty")
	}
	strict := open(t, validate.Kind, "{json_schema: s.json, assert_formats: true}", files{"s.json": orderSchema})
	strict.rejects(text(`{"id": 1, "email": "x"}`), "email")
}

func TestJSONSchemaRefersToLocalFilesAlone(t *testing.T) {
	for _, schema := range []string{`{"$ref": "id.json"}`, `{"$id": "https://example.org/s/order.json", "$ref": "id.json"}`} {
		s := open(t, validate.Kind, "{json_schema: s.json}", files{"s.json": schema, "id.json": `{"type": "integer"}`})
		s.makes(text("1"), "1")
		s.rejects(text("true"), "want integer")
	}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	wantFault(t, validate.Kind, "{json_schema: s.json}", files{"s.json": `{"$ref": "` + server.URL + `"}`}, "never fetched")
	wantFault(t, validate.Kind, `{json_schema_inline: '{"$ref": "id.json"}'}`, files{"id.json": "{}"}, "only to itself")
}

func TestABadSchemaIsAFaultAtItsLine(t *testing.T) {
	wantFault(t, validate.Kind, "\n\n  json_schema: s.json", files{"s.json": `{"type": "int"}`}, ":3: validate.json_schema: not a valid schema: at '/type'")
	wantFault(t, validate.Kind, "{json_schema: s.json}", files{"s.json": "{\n\n,}"}, "s.json is not JSON: line 3")
	wantFault(t, validate.Kind, "{json_schema: absent.json}", nil, "absent.json")
	wantFault(t, validate.Kind, "{json_schema: a, dtd: b}", nil, "make them two steps")
	wantFault(t, validate.Kind, "{}", nil, "give one of the keys")
}

func TestAMissingProgramIsAFault(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	wantFault(t, validate.Kind, "{dtd_inline: '<!ELEMENT a EMPTY>'}", nil, "the program xmllint is not on the PATH")
	wantFault(t, transform.Kind, "{xslt_inline: '<a/>'}", nil, "the program xsltproc is not on the PATH")
}

func TestInlineXMLCannotNameAFile(t *testing.T) {
	wantFault(t, validate.Kind, `{xml_schema_inline: '<schema><include schemaLocation="a.xsd"/></schema>'}`, nil, "cannot use include")
	wantFault(t, validate.Kind, `{relax_ng_inline: '<externalRef href="a.rng"/>'}`, nil, "cannot use externalRef")
	wantFault(t, validate.Kind, `{dtd_inline: '<!ENTITY % a SYSTEM "a.dtd">%a;'}`, nil, "never loaded")
	for inline, way := range map[string]string{
		`<s><import href="a.xsl"/></s>`:                "import",
		`<s><copy-of select="&#100;ocument (.)"/></s>`: "document()",
		`<s xmlns:d="http://exslt.org/dynamic"/>`:      "http://exslt.org/dynamic",
		`<!DOCTYPE s SYSTEM "a.dtd"><s/>`:              "a DOCTYPE",
		`<?xml-stylesheet href="a.xsl"?><s/>`:          "a processing instruction",
	} {
		wantFault(t, transform.Kind, "{xslt_inline: '"+inline+"'}", nil, "cannot use "+way)
	}
}

func patternSchema(keyword, pattern string) files {
	quoted, _ := json.Marshal(pattern)
	return files{"s.json": fmt.Sprintf(keyword, quoted)}
}

func TestPatternsAreECMAScripts(t *testing.T) {
	for _, c := range []struct{ pattern, fits, misfits string }{
		{`^(?!test-)[a-z-]+$`, "live-a", "test-a"},
		{`(?<!\.tmp)$`, "a.csv", "a.tmp"},
		{`^(?<q>['"])(a)\1\2\k<q>$`, `'a'a'`, `'aa''`},
		{`^(a)?\1b$`, "b", "ab"},
		{`^\s$`, "\u00a0", "\u0085"},
		{`^[\S]\S$`, "é\u0085", "\ufeffa"},
		{`^.$`, "😀", "\r"},
		{`^[^]$`, "\n", "ab"},
		{`^a[]|b`, "b", "a"},
		{`^a$`, "a", "a\n"},
		{`^\d\w$`, "1a", "١é"},
		{`a\b`, "aé", "ab"},
		{`^\u00e9\u{1F600}\uD83D\uDE00\cJ[\b]$`, "é😀😀\n\b", "u00e9"},
		{`^[\u0020-\uD7FF\--/+-[]+$`, "é", "😀"},
		{`^\p{Letter}\p{Script=Greek}\P{gc=Nd}$`, "éλ-", "éa-"},
		{`^a{1001}$`, strings.Repeat("a", 1001), "a"},
		{`(?is)\A[[:alpha:]][^]].\Q.+\E\x{41}\z`, "Bc\n.+a", "1c\n.+a"},
	} {
		// An empty look-ahead changes nothing but the engine.
		for _, pattern := range []string{c.pattern, c.pattern + "(?=)"} {
			s := open(t, validate.Kind, "{json_schema: s.json}", patternSchema(`{"pattern": %s}`, pattern))
			fits, _ := json.Marshal(c.fits)
			misfits, _ := json.Marshal(c.misfits)
			s.makes(text(string(fits)), string(fits))
			s.rejects(text(string(misfits)), "does not match pattern")
		}
	}
	for pattern, fault := range map[string]string{`(?=a`: "missing closing )", `[a\]`: "unterminated", `a\h`: `invalid escape sequence: \h`, `\p{Nope}`: "Nope"} {
		wantFault(t, validate.Kind, "{json_schema: s.json}", patternSchema(`{"pattern": %s}`, pattern), fault)
	}
}

func TestAPatternThatRunsOutOfTimeFailsTheStep(t *testing.T) {
	t.Parallel()
	body := `"` + strings.Repeat("a", 100) + `!"`
	open(t, validate.Kind, "{json_schema: s.json}", patternSchema(`{"not": {"pattern": %s}}`, `^(?=(a+)+$)`)).fails(text(body), "takes more than 1s")
	open(t, validate.Kind, "{json_schema: s.json}", patternSchema(`{"pattern": %s}`, `^(a+)+$`)).rejects(text(body), "does not match")
}
