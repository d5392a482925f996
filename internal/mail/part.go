package mail

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
)

// A part is a mail or one of its MIME parts: the header fields that matter here,
// unfolded but not decoded, and the body as it stands.
type part struct {
	subject, from, to, cc, date, messageID, inReplyTo string
	contentType, disposition, encoding, contentID     string

	body []byte
}

// field returns where the field of that name is kept, or nil.
func (p *part) field(name []byte) *string {
	switch string(bytes.ToLower(name)) {
	case "subject":
		return &p.subject
	case "from":
		return &p.from
	case "to":
		return &p.to
	case "cc":
		return &p.cc
	case "date":
		return &p.date
	case "message-id":
		return &p.messageID
	case "in-reply-to":
		return &p.inReplyTo
	case "content-type":
		return &p.contentType
	case "content-disposition":
		return &p.disposition
	case "content-transfer-encoding":
		return &p.encoding
	case "content-id":
		return &p.contentID
	}
	return nil
}

// readPart splits a header from its body. A line that is no field starts the
// body, as when the empty line is missing, unless a field that matters follows.
func readPart(raw []byte) (p part, err error) {
	var stray []byte
	var to, cc []string
	rest := raw
	for len(rest) > 0 {
		start := rest
		var field []byte
		field, rest = cutFolded(rest)
		if len(field) == 0 {
			break
		}
		name, value, isField := cutField(field)
		if !isField && stray == nil {
			stray = start
		}
		if len(raw)-len(rest) > maxHeader {
			if stray != nil {
				break
			}
			return part{}, fmt.Errorf("it has a header of more than %d bytes", maxHeader)
		}
		kept := p.field(name)
		switch {
		case kept == nil:
			continue
		case kept == &p.to:
			to = append(to, unfold(value))
		case kept == &p.cc:
			cc = append(cc, unfold(value))
		case *kept == "":
			*kept = unfold(value)
		}
		stray = nil
	}
	p.to, p.cc = strings.Join(to, ","), strings.Join(cc, ",")
	p.body = rest
	if stray != nil {
		p.body = stray
	}
	return p, nil
}

var lineEnds = strings.NewReplacer("\r", "", "\n", "")

func unfold(value []byte) string { return lineEnds.Replace(string(bytes.Trim(value, " \t\r\n"))) }

// cutLine takes CRLF or LF for a line's end.
func cutLine(text []byte) (line, rest []byte) {
	line, rest, _ = bytes.Cut(text, []byte("\n"))
	return bytes.TrimRight(line, "\r"), rest
}

// cutFolded cuts off a line and those that continue it. It is empty for an empty line.
func cutFolded(text []byte) (field, rest []byte) {
	line, rest := cutLine(text)
	if len(line) == 0 {
		return nil, rest
	}
	for len(rest) > 0 && (rest[0] == ' ' || rest[0] == '\t') {
		_, rest = cutLine(rest)
	}
	return text[:len(text)-len(rest)], rest
}

// cutField allows space before the colon, as RFC 5322 section 4.5 does.
func cutField(line []byte) (name, value []byte, ok bool) {
	name, value, ok = bytes.Cut(line, []byte(":"))
	name = bytes.TrimRight(name, " \t")
	if !ok || len(name) == 0 || bytes.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, nil, false
	}
	return name, value, true
}

// splitParts yields the parts of a multipart body (RFC 2046 section 5.1.1). If
// the closing delimiter is missing, the last part runs to the end.
func splitParts(body []byte, boundary string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if boundary == "" {
			return
		}
		delimiter := []byte("--" + boundary)
		_, rest, last := cutDelimiter(body, delimiter)
		for !last {
			var raw []byte
			raw, rest, last = cutDelimiter(rest, delimiter)
			if len(raw) > 0 && !yield(raw) {
				return
			}
		}
	}
}

// cutDelimiter leaves out the line end before the delimiter, which belongs to it.
func cutDelimiter(text, delimiter []byte) (before, after []byte, last bool) {
	for from := 0; ; {
		i := bytes.Index(text[from:], delimiter)
		if i < 0 {
			return text, nil, true
		}
		i += from
		tail, after := cutLine(text[i+len(delimiter):])
		tail, last := bytes.CutPrefix(tail, []byte("--"))
		if (i == 0 || text[i-1] == '\n') && len(bytes.Trim(tail, " \t")) == 0 {
			before = bytes.TrimSuffix(text[:i], []byte("\n"))
			return bytes.TrimSuffix(before, []byte("\r")), after, last
		}
		from = len(text) - len(after)
	}
}
