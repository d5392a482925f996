package config_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/config"
)

type Login struct {
	User     string `yaml:"user"`
	Password string `yaml:"password" setting:"secret"`
}

type server struct {
	Address string `yaml:"address" setting:"required,shorthand" doc:"Where it is."`
	Tries   int    `yaml:"tries" default:"3"`
}

func (s *server) Validate() error {
	if s.Tries < 1 {
		return errors.New("tries: must be at least 1")
	}
	return nil
}

type settings struct {
	Login      `yaml:",inline"`
	Every      time.Duration        `yaml:"every" default:"5s"`
	Limit      int64                `yaml:"limit" setting:"size"`
	Folder     string               `yaml:"folder" setting:"path"`
	After      string               `yaml:"after" enum:"keep,delete"`
	Deep       *bool                `yaml:"deep"`
	Level      uint8                `yaml:"level"`
	Names      []string             `yaml:"names"`
	To         *message.Destination `yaml:"to"`
	Servers    map[string]server    `yaml:"servers"`
	Properties message.Properties   `yaml:"properties"`
}

func decode(t *testing.T, text string) settings {
	t.Helper()
	var s settings
	if err := config.Decode("hub.yaml", []byte(text), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

const sample = `# A comment.
x-shared: &shared {address: b, tries: 7}
user: Zoë
every: 1d12h
limit: 64KiB
folder: inbox
deep: yes
names: one
to: /topic/a.b
servers:
  a: short
  b:
    <<: *shared
    tries: 8
properties: {n: 5, code: 007, quoted: "5", ok: true, ratio: 1.5}
`

func TestFilesAsPeopleSaveThemReadTheSame(t *testing.T) {
	folder, _ := filepath.Abs("inbox")
	want := settings{
		Login: Login{User: "Zoë"}, Every: 36 * time.Hour, Limit: 64 << 10, Folder: folder, Deep: new(true),
		Names: []string{"one"}, To: new(message.Topic("a.b")),
		Servers: map[string]server{"a": {"short", 3}, "b": {"b", 8}},
		Properties: message.Properties{
			{Name: "n", Value: message.Int(5)}, {Name: "code", Value: message.String("007")},
			{Name: "quoted", Value: message.String("5")}, {Name: "ok", Value: message.Bool(true)},
			{Name: "ratio", Value: message.Float(1.5)},
		},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for name, text := range map[string]string{
		"clean": sample, "BOM": "\uFEFF" + sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "UTF-16": utf16,
		"markers": "---\n" + sample + "...\n", "no last newline": strings.TrimSpace(sample),
		"trailing blanks": strings.ReplaceAll(sample, "\n", " \t\n"),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, decode(t, text), cmp.Comparer(func(a, b message.Value) bool { return a == b })); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAnEmptyFileGivesTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "servers:\n"} {
		if got := decode(t, text).Every; got != 5*time.Second {
			t.Errorf("%q: every is %v", text, got)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	t.Setenv("HOSTILE", "x\nuser: root # ${EMPTY}")
	t.Setenv("EMPTY", "")
	for written, want := range map[string]string{
		"007": "007", "1.10": "1.10", "0x1F": "0x1F", "no": "no", "1e3": "1e3", "1_000": "1_000", "True": "True",
		"pa$$word": "pa$$word", "$${HOME}": "${HOME}", "${HOSTILE}": "x\nuser: root # ${EMPTY}",
		"${EMPTY:-spare}": "spare", "a${EMPTY}b": "ab", "${UNSET_HERE:-a:b}": "a:b", "!!str 12": "12",
	} {
		if got := decode(t, "password: "+written); got.Password != want || got.User != "" {
			t.Errorf("%s was read as %+v", written, got.Login)
		}
	}
}

func TestFaultsNameTheirLineAndNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s*a%d]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9), i-1)
	}
	for _, test := range [][2]string{
		{"user: a\nevry: 1s", `2: unknown key "evry"; did you mean "every"?`},
		{"servers:\n  a:\n    addrass: x", `3: servers.a: unknown key "addrass"; did you mean "address"?`},
		{"user: a\n\nuser: b", `3: the key "user" is already on line 1`},
		{"every: 5", `1: every: expected a duration such as 500ms, 30s, 5m, 2h or 7d, not "5"`},
		{"every: -5s", `1: every: expected a duration`},
		{"every: 999999d", `1: every: expected a duration`},
		{"every: ${SECRET}", `1: every: expected a duration`},
		{"limit: 1,5GiB", `1: limit: expected a size`},
		{"level: 256", `1: level: expected a whole number from 0 to 255`},
		{"after: move", `1: after: expected one of keep, delete, not "move"`},
		{"password: ${UNSET_HERE}", `1: password: the environment variable UNSET_HERE is not set`},
		{"password: ${hunter2", `1: password: a variable is written`},
		{"password: #hunter2", `1: password: a value is missing`},
		{"password: *hunter2", `1: no anchor above`},
		{"password: !hunter2 x", `1: YAML tags are not supported`},
		{"{password: a,hunter2}", `1: a key has no value`},
		{"user: a\npassword: \"hunter2", `2: this is not valid YAML`},
		{"servers:\n  a: {address: ${SECRET}}", `write a variable in quotes`},
		{"servers:\n\ta: b", `2: this line is indented with a tab`},
		{"servers:\n\u00a0\u00a0a: b", `2: this line is indented with no-break spaces`},
		{"user:\u00a0a\npassword: b", `1: this line has a no-break space after a colon`},
		{"```yaml\nuser: a\n```", `remove the Markdown fence`},
		{"servers:\n  a:\n    tries: 2", `2: servers.a: the key "address" is required`},
		{"servers:\n  a:\n    address: x\n    tries: 0", `4: servers.a.tries: must be at least 1`},
		{"servers: [a]", `1: servers: expected keys and values, not a list`},
		{"user: a\n---\nuser: b", `3: a second YAML document`},
		{"# x\nuser: Zo\xeb", `2: this line is not UTF-8`},
		{bomb, `6: with its aliases written out`},
		{"names: " + strings.Repeat("[", 5000), `1: values nest more than 64 deep`},
		{strings.Repeat("#", config.MaxFileSize+1), `1: the file is larger than 4 MiB`},
	} {
		faults, _ := errors.AsType[config.Faults](config.Decode("hub.yaml", []byte(test[0]), new(settings)))
		if got := faults.Error(); len(faults) != 1 || !strings.Contains(got, test[1]) || strings.Contains(got, "hunter2") {
			t.Errorf("%.60q gave\n%s\nwant one fault with %s", test[0], got, test[1])
		}
	}
}

func TestEveryFaultIsReportedInOrder(t *testing.T) {
	err := config.Decode("hub.yaml", []byte("level: x\ndeep: perhaps\n"), new(settings))
	want := "hub.yaml:1: level: expected a whole number from 0 to 255, not \"x\"\nhub.yaml:2: deep: expected true or false, not \"perhaps\""
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestTableListsNestedKeys(t *testing.T) {
	if got, want := new(config.Tables).Add("All", new(settings)), "| `servers.NAME.address` | text | required | Where it is. |\n"; !strings.Contains(got, want) {
		t.Errorf("no row %s in\n%s", want, got)
	}
}
