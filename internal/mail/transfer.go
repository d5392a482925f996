package mail

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
)

// decodeTransfer undoes a Content-Transfer-Encoding. Any other than these leaves
// the bytes as they are, as 7bit, 8bit and binary do.
func decodeTransfer(body []byte, encoding string) ([]byte, error) {
	switch name, _ := parseParameters(encoding, ""); name {
	case "base64":
		return decodeBase64(body)
	case "quoted-printable":
		return decodeQuotedPrintable(body), nil
	case "x-uuencode", "uuencode", "x-uue", "uue":
		return decodeUU(body)
	}
	return body, nil
}

// decodeBase64 ignores what is not in the alphabet, as RFC 2045 section 6.8
// asks. Padding may be missing, or end each of several pieces.
func decodeBase64(text []byte) ([]byte, error) {
	if data, err := base64.StdEncoding.AppendDecode(nil, text); err == nil {
		return data, nil
	}
	var data []byte
	for piece := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '=' }) {
		if len(data) > 0 && bytes.ContainsFunc(bytes.TrimSpace(piece), func(r rune) bool { return !inBase64(r) && r != '\r' && r != '\n' }) {
			break // a mailing list's footer
		}
		clean := bytes.Map(func(r rune) rune {
			if inBase64(r) {
				return r
			}
			return -1
		}, piece)
		var err error
		data, err = base64.RawStdEncoding.AppendDecode(data, clean)
		if err != nil {
			return nil, errors.New("the base64 is damaged or cut short")
		}
	}
	return data, nil
}

func inBase64(r rune) bool {
	return 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '+' || r == '/'
}

// decodeQuotedPrintable keeps the control bytes, long lines and stray equals
// signs at which mime/quotedprintable gives up.
func decodeQuotedPrintable(text []byte) []byte {
	data := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		end := line[len(bytes.TrimRight(line, "\r\n")):]
		line, soft := bytes.CutSuffix(bytes.TrimRight(line, " \t\r\n"), []byte("="))
		data = appendUnescaped(data, line, '=')
		if !soft {
			data = append(data, end...)
		}
	}
	return data
}

// appendUnescaped reads escape and two hexadecimal digits as one byte.
func appendUnescaped(data, text []byte, escape byte) []byte {
	for {
		i := bytes.IndexByte(text, escape)
		if i < 0 || i+3 > len(text) {
			return append(data, text...)
		}
		var b [1]byte
		if _, err := hex.Decode(b[:], text[i+1:i+3]); err == nil {
			data, text = append(append(data, text[:i]...), b[0]), text[i+3:]
		} else {
			data, text = append(data, text[:i+1]...), text[i+1:]
		}
	}
}

// maxTrimmed bounds the zeros that trimmed spaces may stand for.
const maxTrimmed = 1 << 20

func decodeUU(text []byte) ([]byte, error) {
	var data []byte
	begun := false
	for line := range bytes.Lines(text) {
		line = bytes.TrimRight(line, "\r\n")
		switch {
		case !begun:
			begun = bytes.HasPrefix(line, []byte("begin "))
		case string(bytes.TrimSpace(line)) == "end":
			return data, nil
		case len(data) > len(text)+maxTrimmed:
			return nil, errors.New("the uuencoding claims far more bytes than it holds")
		case len(line) > 0:
			data = appendUULine(data, line)
		}
	}
	return nil, errors.New("the uuencoding has no begin or no end line")
}

// appendUULine takes a missing character for a trailing space that was trimmed.
func appendUULine(data, line []byte) []byte {
	sixBits := func(i int) uint {
		if i >= len(line) {
			return 0
		}
		return uint(line[i]-' ') & 63
	}
	for i := range int(sixBits(0)) {
		at := 1 + i/3*4 + i%3
		data = append(data, byte((sixBits(at)<<6|sixBits(at+1))>>(4-i%3*2)))
	}
	return data
}
