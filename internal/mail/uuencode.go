package mail

import (
	"bytes"
	"regexp"
)

var (
	uuBegin = regexp.MustCompile(`^begin [0-7]{3,4} +(\S.*)$`)
	// uuFullLine is how all but the shortest files go on, and no prose does.
	uuFullLine = regexp.MustCompile("^M[ -`]{60}")
)

// cutUUEncoded takes out of a mail's text the files that a program from before MIME has
// put there. One that is damaged is left, and is also returned as it stands.
func cutUUEncoded(text []byte, charset string) (words []byte, files []attachment) {
	if !bytes.HasPrefix(text, []byte("begin ")) && !bytes.Contains(text, []byte("\nbegin ")) {
		return text, nil
	}
	for len(text) > 0 && len(files) <= maxParts {
		line, rest := cutLine(text)
		if begin := uuBegin.FindSubmatch(line); begin != nil {
			name := toUTF8(bytes.TrimSpace(begin[1]), charset)
			if data, after, ok := cutUULines(rest); ok {
				text, files = after, append(files, attachment{Name: name, Type: octetStream, Data: data})
				continue
			}
			if uuFullLine.Match(rest) {
				files = append(files, attachment{Name: name + ".uue", Type: "text/x-uuencode", Data: text, unreadable: true})
				break
			}
		}
		words, text = append(words, text[:len(text)-len(rest)]...), rest
	}
	return append(words, text...), files
}

// cutUULines decodes up to the end line. It is stricter than decodeUU, since no header
// says that this is a file.
func cutUULines(text []byte) (data, after []byte, ok bool) {
	for rest := text; len(rest) > 0 && len(data) <= 2*(len(text)-len(rest))+maxUULine; {
		var line []byte
		line, rest = cutLine(rest)
		if string(bytes.TrimRight(line, " \t")) == "end" {
			return data, rest, true
		}
		if len(line) == 0 {
			continue
		}
		// Trailing spaces may be trimmed, and a checksum may follow.
		longest := 1 + (int(line[0]-' ')&63+2)/3*4 + 2
		if len(bytes.TrimRight(line, " ")) > longest || bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '`' }) {
			break
		}
		data = appendUULine(data, line)
	}
	return nil, nil, false
}

// maxUULine is the most bytes that one line can stand for.
const maxUULine = 63
