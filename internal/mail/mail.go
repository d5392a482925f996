// Package mail reads mail as real programs write it, and makes the messages that
// the IMAP and POP3 sources and the SMTP listener store. It knows no mail
// protocol. It is not API.
package mail

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Limits on one mail, far above what mail programs write.
const (
	maxHeader = 1 << 20
	maxDepth  = 32
	maxParts  = 10_000
)

// A Header is what a mail says about itself, decoded. Addresses are bare.
type Header struct {
	Subject   string
	From      string
	To, Cc    []string
	Date      time.Time // zero if missing or unreadable
	MessageID string
}

// A mail has been decoded. It may share memory with what it was parsed from.
type mail struct {
	Header
	// Text and HTML are UTF-8, with LF for line ends.
	Text, HTML  string
	Attachments []attachment
}

// An attachment is a part that is not the mail's text or HTML.
type attachment struct {
	Name string // empty if the sender gave none
	Type string
	// Data has had its transfer encoding undone, and nothing else.
	Data []byte

	contentID string
	forwarded *mail // set if Data is a mail that can be read
}

var errNoHeader = errors.New("it does not start with a mail header")

// ParseHeader decodes a mail's header, which is all that raw need hold.
func ParseHeader(raw []byte) (Header, error) {
	top, err := readTop(raw)
	return top.header(), err
}

// parse decodes a mail. It overlooks the faults that leave the meaning clear,
// and fails rather than return less than the mail holds.
func parse(raw []byte) (*mail, error) {
	return (&parser{room: 4 * len(raw)}).mail(raw, 0)
}

// readTop passes over what a mail gains by being saved as a file: a byte order
// mark, empty lines, the "From " line of an mbox, and CR alone for a line's end.
func readTop(raw []byte) (part, error) {
	raw = bytes.TrimPrefix(raw, []byte("\xef\xbb\xbf"))
	if !bytes.Contains(bytes.Trim(raw, "\r\n"), []byte("\n")) {
		raw = bytes.ReplaceAll(bytes.ReplaceAll(raw, []byte("\r\n"), []byte("\r")), []byte("\r"), []byte("\r\n"))
	}
	start := bytes.TrimLeft(raw, "\r\n")
	line, rest := cutLine(start)
	if _, _, field := cutField(line); !field && bytes.HasPrefix(bytes.TrimPrefix(line, []byte(">")), []byte("From ")) {
		start = rest
	}
	line, _ = cutLine(start)
	if _, _, field := cutField(line); field {
		return readPart(start)
	}
	if line, rest = cutLine(raw); len(line) == 0 && len(rest) > 0 {
		return part{body: rest}, nil // the header is there, and empty
	}
	return part{}, errNoHeader
}

func (p *part) header() Header {
	_, parameters := parseParameters(p.contentType, "")
	charset := parameters["charset"]
	h := Header{
		Subject:   strings.TrimSpace(decodeWords(p.subject, charset)),
		To:        addresses(p.to, charset),
		Cc:        addresses(p.cc, charset),
		Date:      parseDate(p.date),
		MessageID: strings.TrimSpace(toUTF8([]byte(p.messageID), "")),
	}
	if from := addresses(p.from, charset); len(from) > 0 {
		h.From = from[0]
	}
	return h
}

// A parser bounds the work on a mail and on those forwarded in it.
type parser struct {
	parts int
	room  int // for the copies that decoding forwarded mails makes, one inside another
}

// A place is where a part stands in its mail.
type place struct {
	depth   int
	parent  string // the enclosing multipart's type
	charset string // of the mail, for 8-bit bytes in a file name
}

// content is what a part and those inside it give.
type content struct {
	text, html  [][]byte
	attachments []attachment
}

func (r *parser) mail(raw []byte, depth int) (*mail, error) {
	top, err := readTop(raw)
	if err != nil {
		return nil, err
	}
	var c content
	if err := r.walk(&c, top, &place{depth: depth}); err != nil {
		return nil, err
	}
	return &mail{Header: top.header(), Text: join(c.text), HTML: join(c.html), Attachments: c.attachments}, nil
}

// join puts together a body that its writer split around inline attachments.
func join(pieces [][]byte) string {
	return strings.ReplaceAll(string(bytes.Join(pieces, []byte("\n"))), "\r\n", "\n")
}

func (r *parser) walk(c *content, p part, at *place) error {
	if r.parts++; r.parts > maxParts {
		return fmt.Errorf("it has more than %d parts", maxParts)
	}
	if at.depth > maxDepth {
		return fmt.Errorf("its parts nest more than %d deep", maxDepth)
	}
	kind, parameters := parseParameters(p.contentType, at.charset)
	switch {
	case strings.Contains(kind, "/"):
	case at.parent == "multipart/digest":
		kind = "message/rfc822"
	default:
		kind = "text/plain"
	}
	if strings.HasPrefix(kind, "multipart/") {
		return r.walkMultipart(c, p.body, kind, parameters["boundary"], at)
	}

	disposition, more := parseParameters(p.disposition, at.charset)
	name := cmp.Or(more["filename"], parameters["name"], more["name"], parameters["filename"])
	data, err := decodeTransfer(p.body, p.encoding)
	if err != nil {
		return fmt.Errorf("its part %.100q: %w", cmp.Or(name, kind), err)
	}
	body := name == "" && disposition != "attachment"
	switch {
	case body && kind == "text/plain":
		at.charset = cmp.Or(at.charset, parameters["charset"])
		c.text = append(c.text, decodeText(data, parameters["charset"]))
	case body && kind == "text/html":
		c.html = append(c.html, decodeText(data, parameters["charset"]))
	case body && at.parent == "multipart/alternative" && strings.HasPrefix(kind, "text/") && kind != "text/calendar":
		// The same words again, for a watch or in enriched text.
	default:
		a := attachment{Name: name, Type: kind, Data: data, contentID: strings.Trim(p.contentID, "<> \t")}
		if kind == "message/rfc822" || kind == "message/global" {
			if len(data) > 0 && &data[0] != &p.body[0] {
				r.room -= len(data)
			}
			// One that cannot be read stays whole, as any other file does.
			if r.room >= 0 {
				a.forwarded, _ = r.mail(data, at.depth+1)
			}
		}
		c.attachments = append(c.attachments, a)
	}
	return nil
}

func (r *parser) walkMultipart(c *content, body []byte, kind, boundary string, at *place) error {
	inner, found := place{depth: at.depth + 1, parent: kind, charset: at.charset}, false
	for raw := range splitParts(body, boundary) {
		found = true
		p, err := readPart(raw)
		if err == nil {
			err = r.walk(c, p, &inner)
		}
		if err != nil {
			return err
		}
	}
	at.charset = inner.charset
	if !found && len(bytes.TrimSpace(body)) > 0 {
		return fmt.Errorf("it is %.40s, but no part starts with its boundary %.80q", kind, boundary)
	}
	return nil
}
