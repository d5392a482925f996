package mail

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluicemq/sluice/core/message"
)

// The values of emit.
const (
	JSON        = "json"
	Raw         = "raw"
	Attachments = "attachments"
)

// maxProperty keeps a mail's properties within what any client's frame holds.
const maxProperty = 4 << 10

// Messages returns what a mail becomes, which is nothing if filter, which may be
// nil, turns it away. With an error, the one message holds the mail as it came.
func Messages(raw []byte, emit string, filter *Filter) ([]*message.Message, error) {
	if emit == Raw && !filter.needsParts() {
		header, err := ParseHeader(raw)
		if err == nil && !filter.Admits(header) {
			return nil, nil
		}
		return asItCame(raw, header, err)
	}
	m, err := parse(raw)
	if err != nil {
		header, unreadable := ParseHeader(raw)
		if unreadable == nil && !filter.Admits(header) {
			return nil, nil
		}
		return asItCame(raw, header, err)
	}
	if !filter.Admits(m.Header) {
		return nil, nil
	}
	var files []attachment
	if emit == Attachments || filter.needsParts() {
		if files = slices.DeleteFunc(m.files(), filter.refuses); len(files) == 0 {
			return nil, nil
		}
	}
	switch emit {
	case Raw:
		return asItCame(raw, m.Header, nil)
	case Attachments:
		return m.fileMessages(files), nil
	}
	return []*message.Message{{ContentType: "application/json", BodyKind: message.TextBody, Properties: m.properties(), Body: m.document()}}, nil
}

func asItCame(raw []byte, header Header, err error) ([]*message.Message, error) {
	if err != nil {
		err = fmt.Errorf("the mail cannot be read: %w", err)
	}
	return []*message.Message{{ContentType: "message/rfc822", Properties: header.properties(), Body: raw}}, err
}

func (h *Header) properties() message.Properties {
	return message.Properties{
		Property("mail_subject", h.Subject),
		Property("mail_from", h.From),
		Property("mail_to", strings.Join(h.To, ", ")),
		Property("mail_message_id", h.MessageID),
	}
}

// Property makes a sender's text fit for a property: one line, of bounded length.
func Property(name, text string) message.Property {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return ' '
		}
		return r
	}, text)
	return message.Property{Name: name, Value: message.String(strings.ToValidUTF8(text[:min(len(text), maxProperty)], ""))}
}

// document returns the body of emit: json.
func (m *mail) document() []byte {
	type file struct {
		Name string `json:"name"`
		Type string `json:"type"`
		Data []byte `json:"data"`
	}
	document := struct {
		Subject     string   `json:"subject"`
		From        string   `json:"from"`
		To          []string `json:"to"`
		Cc          []string `json:"cc"`
		Date        string   `json:"date"`
		MessageID   string   `json:"message_id"`
		Text        string   `json:"text"`
		HTML        string   `json:"html"`
		Attachments []file   `json:"attachments"`
	}{m.Subject, m.From, m.To, m.Cc, "", m.MessageID, m.Text, m.HTML, make([]file, len(m.Attachments))}
	if !m.Date.IsZero() {
		document.Date = m.Date.Format(time.RFC3339)
	}
	for i, a := range m.Attachments {
		if a.Data == nil {
			a.Data = []byte{} // nil would be null
		}
		document.Attachments[i] = file{a.Name, a.Type, a.Data}
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(document) // strings and bytes always encode
	return bytes.TrimSuffix(body.Bytes(), []byte("\n"))
}

var cidURL = regexp.MustCompile(`(?i)cid:([^\s"'<>)]+)`)

// files returns the attachments that a person would call files: not the images
// that the HTML shows, and for a forwarded mail the files inside it.
func (m *mail) files() (files []attachment) {
	embedded := map[string]bool{}
	for _, match := range cidURL.FindAllStringSubmatch(m.HTML, -1) {
		unescaped, _ := url.PathUnescape(match[1])
		embedded[match[1]], embedded[unescaped] = true, true
	}
	for _, a := range m.Attachments {
		var inside []attachment
		if a.forwarded != nil {
			inside = a.forwarded.files()
		}
		switch {
		case len(inside) > 0, a.forwarded != nil && a.Name == "":
			files = append(files, inside...)
		case a.contentID == "" || !embedded[a.contentID] || !strings.HasPrefix(a.mediaType(), "image/"):
			files = append(files, a)
		}
	}
	return files
}

// extensions is fixed, since the system's table would make names differ by machine.
var extensions = map[string]string{
	"application/pdf": ".pdf", "application/xml": ".xml", "application/zip": ".zip", "application/json": ".json",
	"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "message/rfc822": ".eml",
	"text/plain": ".txt", "text/html": ".html", "text/csv": ".csv", "text/calendar": ".ics",
}

// mediaType goes by the name where the sender has not said what the file is.
func (a *attachment) mediaType() string {
	if a.Type == "application/octet-stream" {
		for kind, extension := range extensions {
			if strings.EqualFold(path.Ext(a.Name), extension) {
				return kind
			}
		}
	}
	return a.Type
}

var separators = strings.NewReplacer("/", "_", `\`, "_")

func (m *mail) fileMessages(files []attachment) []*message.Message {
	shared := m.properties()
	messages := make([]*message.Message, len(files))
	for i, a := range files {
		name := separators.Replace(a.Name)
		if strings.Trim(name, ".") == "" {
			name = fmt.Sprintf("attachment-%d%s", i+1, cmp.Or(extensions[a.Type], ".bin"))
		}
		if len(a.Type) > message.MaxNameLength {
			a.Type = "application/octet-stream"
		}
		messages[i] = &message.Message{ContentType: a.Type, Body: a.Data, Properties: slices.Concat(shared, message.Properties{
			Property("file_name", name),
			{Name: "file_size", Value: message.Int(int64(len(a.Data)))},
		})}
	}
	return messages
}
