package mail

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

type sample struct {
	Subject, From, Text, HTML *string
	Attachments               []struct {
		Name, SHA256 string
		Data         []byte
	}
}

func tidy(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimRight(line, " \t\r\n"))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// TestSamples reads a folder of real mails, whose expected.json says what each
// should give. A field that it leaves out is not compared.
func TestSamples(t *testing.T) {
	dir := os.Getenv("SLUICE_MAIL_SAMPLES")
	if dir == "" {
		t.Skip("SLUICE_MAIL_SAMPLES names no folder")
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	var expected map[string]sample
	if err := json.Unmarshal(read("expected.json"), &expected); err != nil || len(expected) == 0 {
		t.Fatalf("expected.json has %d mails: %v", len(expected), err)
	}
	for name, want := range expected {
		raw := read(name)
		t.Run(name, func(t *testing.T) { compare(t, raw, want) })
		t.Run(name+" with line feeds", func(t *testing.T) { compare(t, bytes.ReplaceAll(raw, []byte("\r\n"), []byte("\n")), want) })
	}
}

func compare(t *testing.T, raw []byte, want sample) {
	messages, err := Messages(raw, JSON, nil)
	var got sample
	if err != nil || json.Unmarshal(messages[0].Body, &got) != nil || len(got.Attachments) != len(want.Attachments) {
		t.Fatalf("%v: %.300s", err, messages[0].Body)
	}
	for _, pair := range [][2]*string{{got.Subject, want.Subject}, {got.From, want.From}, {got.Text, want.Text}, {got.HTML, want.HTML}} {
		if pair[1] != nil && tidy(*pair[0]) != *pair[1] {
			t.Errorf("got %q, want %q", *pair[0], *pair[1])
		}
	}
	for i, a := range got.Attachments {
		sum, w := fmt.Sprintf("%x", sha256.Sum256(a.Data)), want.Attachments[i]
		if a.Name != w.Name || w.SHA256 != "" && sum != w.SHA256 {
			t.Errorf("attachment %d is %q %s, want %+v", i, a.Name, sum, w)
		}
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(crlf(invoice))
	f.Add(crlf(uuencoded))
	f.Add(crlf(bounce(failedRecipient, "Content-Type: message/rfc822\n\nMessage-ID: <1@x>")))
	f.Add([]byte("Content-Type: application/ms-tnef\n\n" + richWinmail()))
	f.Add([]byte("To: \"a (<b>: c@[d]\nDate: (\nContent-Type: a/b; name*0*=utf-7''+AOk; name*1=\"\nContent-Transfer-Encoding: uue\n\nbegin \nM\nend"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, emit := range []string{JSON, Raw, Attachments} {
			messages, err := Messages(raw, emit, nil)
			if (err != nil || emit == Raw) && !bytes.Equal(messages[0].Body, raw) {
				t.Fatal("the mail has changed")
			}
			for _, m := range messages {
				for _, p := range m.Properties {
					if text := p.Value.String(); !utf8.ValidString(text) || strings.ContainsAny(text, "\r\n\x00") {
						t.Fatalf("%s is %q", p.Name, text)
					}
				}
			}
		}
	})
}
