package admin

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
)

// shownMessage refers to the memory of m's headers, but not of its body.
func shownMessage(m *message.Message, id uint64) (api.Message, error) {
	shown := api.Message{
		ID: strconv.FormatUint(id, 10), Destination: m.Destination.String(),
		MessageID: m.ID, CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Type: m.Type, AppID: m.AppID,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Persistent: m.Persistence != message.Transient,
		Sender: m.Sender, Received: jsonTime(m.Received), Expires: jsonTime(m.Deadline()), Timestamp: jsonTime(m.Timestamp),
	}
	if m.Priority.Set {
		shown.Priority = new(m.Priority.Level)
	}
	shown.SetBody(m.Body)
	var err error
	shown.Properties, err = m.Properties.MarshalJSON()
	return shown, err
}

// shownStored keeps no page of the journal in memory. A negative maxBody is no limit.
func shownStored(f *broker.Found, maxBody int) (api.StoredMessage, error) {
	var m message.Message
	if err := m.Decode(f.Message.AppendHead(nil)); err != nil {
		return api.StoredMessage{}, err
	}
	m.Body = startOf(f.Message.Body, maxBody)
	shown, err := shownMessage(&m, f.ID)
	// The queue's own expiry counts: a dead letter has none, whatever its sender said.
	shown.Redelivered, shown.Expires = f.Redelivered, jsonTime(f.Expires)
	stored := api.StoredMessage{
		Message: shown, Queue: message.Queue(f.Queue).String(), State: f.State, Failures: f.Failures,
		Enqueued: jsonTime(f.Enqueued), Due: jsonTime(f.Due), Size: f.Size, Truncated: len(m.Body) < len(f.Message.Body),
		PropertyTypes: map[string]string{}, Encrypted: f.Encrypted,
	}
	if f.Withheld != nil {
		stored.Withheld, stored.Body = f.Withheld.Error(), nil
	}
	if h := f.Holder; h.User != "" {
		stored.Holder = &api.MessageHolder{User: h.User, Connection: h.Connection, Remote: h.Remote, Consumer: h.Consumer, XID: h.XID}
	}
	for _, p := range m.Properties {
		if stored.PropertyTypes[p.Name] == "" {
			stored.PropertyTypes[p.Name] = archive.KindName(p.Value.Kind())
		}
	}
	return stored, err
}

// startOf cuts between characters, so that the start of a text is still text.
func startOf(body []byte, limit int) []byte {
	if limit < 0 || len(body) <= limit {
		return body
	}
	for end := limit; end >= 0 && end > limit-utf8.UTFMax; end-- {
		if utf8.RuneStart(body[end]) {
			return body[:end]
		}
	}
	return body[:limit]
}

// jsonTime drops a time that RFC 3339 cannot write, such as an expiry that stands
// for never, so that it cannot make a message impossible to fetch.
func jsonTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
