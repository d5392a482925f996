package api

import (
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// MessageOf describes a message that has this id in the hub. The result refers to the memory of m's headers, but not of its body.
func MessageOf(m *message.Message, id uint64) (Message, error) {
	described := Message{
		ID: strconv.FormatUint(id, 10), Destination: m.Destination.String(),
		MessageID: m.ID, CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Type: m.Type, AppID: m.AppID,
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Persistent: m.Persistence != message.Transient,
		Sender: m.Sender, Received: Time(m.Received), Expires: Time(m.Deadline()), Timestamp: Time(m.Timestamp),
	}
	if m.Priority.Set {
		described.Priority = new(m.Priority.Level)
	}
	described.SetBody(m.Body)
	var err error
	described.Properties, err = m.Properties.MarshalJSON()
	return described, err
}

// Time drops a time that RFC 3339 cannot write, such as an expiry that stands
// for never, so that it cannot make a message impossible to fetch.
func Time(t time.Time) time.Time {
	t = t.UTC()
	if t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}
