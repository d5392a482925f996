package draft

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns the file as UTF-8 with \n for each line's end. A byte order mark
// overrides the given encoding, which is encoding.Nop for UTF-8.
func (f File) Text(declared encoding.Encoding) (string, error) {
	text, _, err := transform.String(unicode.BOMOverride(declared.NewDecoder()), string(f.Data))
	if err != nil {
		return "", Place{f.Name, 1}.Errorf("the file is not text; save it as UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if strings.TrimSpace(text) == "" {
		return "", Place{f.Name, 1}.Errorf("the file is empty")
	}
	at := Place{File: f.Name}
	for line := range strings.Lines(text) {
		at.Line++
		if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\uFFFD") {
			return "", at.Errorf("this line is not UTF-8 text; save the file as UTF-8")
		}
	}
	return text, nil
}
