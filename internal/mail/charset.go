package mail

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// aliases are the labels that mail programs write and neither index has.
var aliases = map[string]string{
	"cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr", "cp950": "big5", "cp874": "windows-874",
	"latin-1": "latin1", "iso-2022-jp-2": "iso-2022-jp", "unicode-1-1-utf-7": "utf-7",
	// Programs write these whatever the bytes are, so they say nothing.
	"us-ascii": "unknown-8bit", "ascii": "unknown-8bit", "ansi_x3.4-1968": "unknown-8bit",
}

// decodeText returns UTF-8. Text without a known label is UTF-8 if it can be,
// and otherwise Windows-1252, in which no byte is lost.
func decodeText(data []byte, label string) []byte {
	label = strings.ToLower(strings.Trim(label, ` "'`))
	label = cmp.Or(aliases[label], label)
	if label == "utf-7" {
		return decodeUTF7(data)
	}
	// The web's index has the supersets that senders mean, such as GBK for GB2312.
	charset, _ := htmlindex.Get(label)
	if charset == nil || charset == encoding.Replacement {
		charset, _ = ianaindex.IANA.Encoding(label)
	}
	switch {
	case (charset == nil || charset == unicode.UTF8) && utf8.Valid(data):
		return bytes.TrimPrefix(data, []byte("\ufeff"))
	case charset == nil:
		charset = charmap.Windows1252
	}
	// Decoders replace what they cannot read, and do not fail.
	text, _, _ := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), data)
	return bytes.ToValidUTF8(text, []byte("\ufffd"))
}

// toUTF8 decodes bytes that stand bare in a header. They are UTF-8 (RFC 6532),
// or else in the charset of the mail's text.
func toUTF8(data []byte, mailCharset string) string {
	switch {
	case bytes.Contains(data, []byte("\x1b$")):
		mailCharset = "iso-2022-jp"
	case utf8.Valid(data):
		return string(data)
	case strings.HasPrefix(strings.ToLower(mailCharset), "utf"):
		mailCharset = ""
	}
	return string(decodeText(data, mailCharset))
}

// decodeUTF7 reads RFC 2152, in which Exchange writes its delivery reports.
func decodeUTF7(data []byte) []byte {
	var text []byte
	utf16 := unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	for {
		plain, rest, shifted := bytes.Cut(data, []byte("+"))
		text = append(text, plain...)
		if !shifted {
			return bytes.ToValidUTF8(text, []byte("\ufffd"))
		}
		data = bytes.TrimLeftFunc(rest, inBase64)
		run := rest[:len(rest)-len(data)]
		data = bytes.TrimPrefix(data, []byte("-"))
		if len(run) == 0 {
			text = append(text, '+')
		}
		units, _ := base64.RawStdEncoding.AppendDecode(nil, run) // what precedes a fault is kept
		decoded, _ := utf16.Bytes(units)
		text = append(text, decoded...)
	}
}
