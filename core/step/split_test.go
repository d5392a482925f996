package step_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step/split"
)

func TestSpreadsheetExportsGiveTheSameRows(t *testing.T) {
	const plain = "id,name\n007,\"Zoé, \"\"Z\"\"\"\n2,\"a\nb\"\n"
	const semicolons = "id;name\n007;\"Zoé, \"\"Z\"\"\"\n2;\"a\nb\""
	for name, c := range map[string]struct{ settings, file string }{
		"plain":        {"csv", plain},
		"BOM and CRLF": {"csv", "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n")},
		"CR":           {"csv", strings.ReplaceAll(plain, "\n", "\r")},
		"semicolons":   {"csv", semicolons},
		"sep line":     {"csv", "sep=;\r\n" + semicolons},
		"Unicode text": {"csv", utf16(strings.ReplaceAll(semicolons, ";", "\t"))},
		"blank cells":  {"csv", ",,,\n,id, name ,\n,007,\"Zoé, \"\"Z\"\"\",\n\n,,,\n,2,\"a\nb\",\n,,,\n"},
		"typed":        {"csv", strings.ReplaceAll(semicolons, ";", ", ")},
		"Windows":      {"{format: csv, charset: windows-1252}", strings.ReplaceAll(plain, "é", "\xe9")},
		"title":        {"{format: csv, skip_lines: 1}", "Orders, May\n" + semicolons},
		"no header":    {"{format: csv, delimiter: ':', columns: [id, name]}", strings.ReplaceAll(semicolons, ";", ":")[8:]},
	} {
		t.Run(name, func(t *testing.T) {
			open(t, split.Kind, c.settings, nil).makes(text(c.file), `{"id":"007","name":"Zoé, \"Z\""}`, `{"id":"2","name":"a\nb"}`)
		})
	}
	s := open(t, split.Kind, "csv", nil)
	s.makes(text("a;b, net\n1;2,5\n3;4\n"), `{"a":"1","b, net":"2,5"}`, `{"a":"3","b, net":"4"}`)
	s.makes(text("a\n1\n"), `{"a":"1"}`)
	s.makes(text("a,b\n"))
}

func TestADoubtfulFileIsRejectedWithTheCause(t *testing.T) {
	s := open(t, split.Kind, "csv", nil)
	for file, reason := range map[string]string{
		"":                                    "empty",
		"a,b\n1,caf\xe9\n":                    "line 2 is not UTF-8 text; save the file as UTF-8, or set the step's charset",
		"a,b\n1,2\n3\n":                       "line 3: the row ends after 1 of the 2 columns",
		"a,b\n1,2,3\n":                        `line 2: "3" is in column 3`,
		"a,b\n1,\"2\n3,4\n":                   "line 2: extraneous or missing",
		"a,b\n1,2\x00\n":                      "line 2 has a NUL byte",
		"a,a\n1,2\n":                          `two columns have the name "a"`,
		"Orders\na;b\n1;2\n":                  "skip_lines",
		"Orders,\na,b\n1,2\n":                 "skip_lines",
		"a;b,c\n1;2,5\n":                      "set the step's delimiter",
		"PK\x03\x04":                          "save the sheet as CSV",
		"a\n" + strings.Repeat("1\n", 100001): "over 100000 messages",
	} {
		s.rejects(text(file), reason)
	}
	open(t, split.Kind, "{format: csv, charset: utf8}", nil).rejects(text("a\n\xe9"), "not UTF-8")
	wantFault(t, split.Kind, "{format: csv, charset: ansi}", nil, "split.charset")
	wantFault(t, split.Kind, "{format: csv, delimiter: ';;'}", nil, "split.delimiter")
}

func TestAnArrayIsSplitAsItWasWritten(t *testing.T) {
	s := open(t, split.Kind, "json", nil)
	s.makes(text(`[{"b": 1.10, "a": 12345678901234567890}, "x"]`), `{"b": 1.10, "a": 12345678901234567890}`, `"x"`)
	s.makes(text(`[]`))
	s.rejects(text(`{"items": []}`), "not a JSON array")
	s.rejects(text(`[1, 2`), "not JSON")
	equal(t, s.run(text("[1, 2, 3]", "file_name", "f"))[1].Properties, message.Properties{
		{Name: "file_name", Value: message.Text("f")}, {Name: "split_index", Value: message.Int(2)}, {Name: "split_count", Value: message.Int(3)},
	})
}

func TestEachPartsPropertiesCountTowardsTheLimit(t *testing.T) {
	m := text("a\n" + strings.Repeat("1\n", 10_000))
	for i := range 10 {
		m.Properties.Set(strconv.Itoa(i), message.String(strings.Repeat("x", 6000)))
	}
	open(t, split.Kind, "csv", nil).rejects(m, "or 256 MiB")
}
