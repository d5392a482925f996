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

	inReplyTo string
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

	contentID  string
	embedded   bool // the text shows it, by the sender's word
	copied     bool // Data is not a piece of what holds it
	role       role
	inner      *mail // what Data holds, if it could be opened
	unreadable bool  // it may hold files, and could not be opened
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
	return (&parser{copyBudget: 4 * len(raw)}).mail(raw, 0)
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
	line, rest = cutLine(raw)
	if len(line) == 0 && len(rest) > 0 {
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
		inReplyTo: strings.TrimSpace(toUTF8([]byte(p.inReplyTo), "")),
	}
	if from := addresses(p.from, charset); len(from) > 0 {
		h.From = from[0]
	}
	return h
}

// A parser bounds the work on a mail and on those forwarded in it.
type parser struct {
	parts      int
	copyBudget int // for the copies that opening containers makes, one inside another
}

// A position is where a part stands in its mail.
type position struct {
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
	if err := r.walk(&c, top, &position{depth: depth}); err != nil {
		return nil, err
	}
	return c.mail(top.header()), nil
}

func (c *content) mail(h Header) *mail {
	return &mail{Header: h, Text: join(c.text), HTML: join(c.html), Attachments: c.attachments}
}

func (c *content) addTextOf(m *mail) {
	if m.Text != "" {
		c.text = append(c.text, []byte(m.Text))
	}
	if m.HTML != "" {
		c.html = append(c.html, []byte(m.HTML))
	}
}

// join puts together a body that its writer split around inline attachments.
func join(pieces [][]byte) string {
	return strings.ReplaceAll(string(bytes.Join(pieces, []byte("\n"))), "\r\n", "\n")
}

func (r *parser) walk(c *content, p part, at *position) error {
	if err := r.count(at); err != nil {
		return err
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
		return r.walkMultipart(c, p, kind, parameters["boundary"], at)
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
		words, files := cutUUEncoded(data, at.charset)
		c.text = append(c.text, decodeText(words, parameters["charset"]))
		return r.addAll(c, files, at)
	case body && kind == "text/html":
		c.html = append(c.html, decodeText(data, parameters["charset"]))
	case body && at.parent == "multipart/alternative" && strings.HasPrefix(kind, "text/") && kind != "text/calendar":
		// The same words again, for a watch or in enriched text.
	default:
		copied := len(data) > 0 && &data[0] != &p.body[0]
		r.add(c, attachment{Name: name, Type: kind, Data: data, contentID: strings.Trim(p.contentID, "<> \t"), copied: copied}, at)
	}
	return nil
}

func (r *parser) walkMultipart(c *content, whole part, kind, boundary string, at *position) error {
	body, first := whole.body, len(c.attachments)
	// RFC 2045 forbids an encoding here. Most that name one have none, but some do.
	if whole.encoding != "" && !bytes.Contains(body, []byte("--"+boundary)) && r.copyBudget >= len(body) {
		if decoded, err := decodeTransfer(body, whole.encoding); err == nil && len(decoded) > 0 {
			body, r.copyBudget = decoded, r.copyBudget-len(decoded)
		}
	}
	inner, found := position{depth: at.depth + 1, parent: kind, charset: at.charset}, false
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
	// A Mac may put the name on the resource fork alone (RFC 1740).
	if forks := c.attachments[first:]; kind == "multipart/appledouble" && len(forks) == 2 {
		forks[1].Name = cmp.Or(forks[1].Name, strings.TrimPrefix(forks[0].Name, "%"))
	}
	if !found && len(bytes.TrimSpace(body)) > 0 {
		return fmt.Errorf("it is %.40s, but no part starts with its boundary %.80q", kind, boundary)
	}
	return nil
}
