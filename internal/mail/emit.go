package mail

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

// ErrHiddenFiles says that a mail may have files for the filter that were not found.
var ErrHiddenFiles = errors.New("it has a part that is encrypted or damaged, and may hold files that the filter wants")

// Messages returns what a mail becomes, which is nothing if filter, which may be nil,
// turns it away. With ErrHiddenFiles, which needs a filter, the messages are those of
// the files that were found. With any other error, the one message holds the mail as it came.
func Messages(raw []byte, emit string, filter *Filter) ([]*message.Message, error) {
	needsParts := emit != Raw || filter.needsParts()
	var m *mail
	var err error
	if needsParts || bytes.Contains(raw, []byte(statusType)) {
		m, err = parse(raw)
	}
	if m == nil {
		header, unreadable := ParseHeader(raw)
		if unreadable == nil && !filter.MatchesHeader(header) {
			return nil, nil
		}
		if !needsParts {
			err = unreadable
		}
		return rawMessage(raw, header.properties(), err)
	}
	if !filter.MatchesHeader(m.Header) {
		return nil, nil
	}
	properties := append(m.properties(), m.bounceProperties()...)
	if emit == Attachments || filter.needsParts() {
		files, hidden := m.files(filter)
		if hidden {
			err = ErrHiddenFiles
		}
		if emit == Attachments || len(files) == 0 {
			return fileMessages(files, properties), err
		}
	}
	if emit == Raw {
		return rawMessage(raw, properties, nil)
	}
	return []*message.Message{{ContentType: "application/json", BodyKind: message.TextBody, Properties: properties, Body: m.document()}}, nil
}

func rawMessage(raw []byte, properties message.Properties, err error) ([]*message.Message, error) {
	if err != nil {
		err = fmt.Errorf("the mail cannot be read: %w", err)
	}
	return []*message.Message{{ContentType: "message/rfc822", Properties: properties, Body: raw}}, err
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
	attachments := m.all()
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
	}{m.Subject, m.From, m.To, m.Cc, "", m.MessageID, m.Text, m.HTML, make([]file, len(attachments))}
	if !m.Date.IsZero() {
		document.Date = m.Date.Format(time.RFC3339)
	}
	for i, a := range attachments {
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

var separators = strings.NewReplacer("/", "_", `\`, "_")

func fileMessages(files []attachment, shared message.Properties) []*message.Message {
	messages := make([]*message.Message, len(files))
	for i, a := range files {
		name := separators.Replace(a.Name)
		if a.nameless() {
			name = fmt.Sprintf("attachment-%d%s", i+1, a.extension())
		}
		if len(a.Type) > message.MaxNameLength {
			a.Type = octetStream
		}
		messages[i] = &message.Message{ContentType: a.Type, Body: a.Data, Properties: slices.Concat(shared, message.Properties{
			Property("file_name", name),
			{Name: "file_size", Value: message.Int(int64(len(a.Data)))},
		})}
	}
	return messages
}
