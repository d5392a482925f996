package stomp

import "strconv"

// A frame is built from AppendCommand, any headers, and then AppendEnd; or, if it
// has a body, AppendLength, the body and a NUL. The opening frames, CONNECT and
// CONNECTED, are written by the rules of V10 whatever the version.

// AppendCommand starts a frame.
func AppendCommand(b []byte, command string) []byte { return append(append(b, command...), '\n') }

// AppendEnd ends a frame that has no body.
func AppendEnd(b []byte) []byte { return append(b, '\n', 0) }

// AppendLength ends the headers of a frame whose body is n bytes long.
func AppendLength(b []byte, n int) []byte {
	return append(AppendNumber(b, "content-length", int64(n)), '\n')
}

// AppendNumber appends a header whose name needs no escaping.
func AppendNumber(b []byte, name string, n int64) []byte {
	return append(strconv.AppendInt(append(append(b, name...), ':'), n, 10), '\n')
}

// AppendHeader appends a header. No name or value can add a header or end the
// frame: a byte that the version cannot express becomes a space in a value, and
// an underscore in a name. A header with no name is left out, and so on 1.0 is
// one with no value, which the Ruby gem fails on.
func (v Version) AppendHeader(b []byte, name, value string) []byte {
	if name == "" || value == "" && v == V10 {
		return b
	}
	b = append(v.appendText(b, name, true), ':')
	return append(v.appendText(b, value, false), '\n')
}

// escapes holds the letter that stands for a byte after a backslash. NUL has none.
var escapes = [256]byte{'\n': 'n', '\r': 'r', ':': 'c', '\\': '\\', 0: '0'}

func (v Version) appendText(b []byte, text string, isName bool) []byte {
	plain := 0
	for i := range len(text) {
		c := text[i]
		if escapes[c] == 0 || v == V10 && (c == '\\' || c == ':' && !isName) {
			continue
		}
		b, plain = append(b, text[plain:i]...), i+1
		switch {
		// 1.1 has no escape for CR, and clients differ on whether a bare one ends a line.
		case c != 0 && (v == V12 || v == V11 && c != '\r'):
			b = append(b, '\\', escapes[c])
		case isName:
			b = append(b, '_')
		default:
			b = append(b, ' ')
		}
	}
	return append(b, text[plain:]...)
}
