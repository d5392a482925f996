package wire

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

const (
	// MaxHeaderSize bounds a content header's properties, the header table included.
	MaxHeaderSize = 64 << 10
	// maxExpiration is the longest time to live: ten years, as in RabbitMQ.
	maxExpiration = 10 * 365 * 24 * time.Hour

	basicClass = 60
	// headerPrefix is the class, weight, body size and flags before the properties.
	headerPrefix = 14
)

// The property flags of the basic class, in the order of their fields.
const (
	hasContentType uint16 = 1 << (15 - iota)
	hasContentEncoding
	hasHeaders
	hasDeliveryMode
	hasPriority
	hasCorrelationID
	hasReplyTo
	hasExpiration
	hasMessageID
	hasTimestamp
	hasType
	hasUserID
	hasAppID
	hasClusterID
)

// origin is what a content header can say and a message.Message cannot. It is
// stored in Message.Origin as 'a' and then these fields in AMQP's encoding, so
// the layout never changes. Most messages need none.
type origin struct {
	present    uint16 // properties that were sent though the model has them as "not set"
	mode       uint8  // a delivery mode other than 1 or 2
	expiration string // as written, where that is not the plain decimal number
	clusterID  string
}

const originMark = 'a'

func originOf(m *message.Message) origin {
	if m.Origin == "" || m.Origin[0] != originMark {
		return origin{}
	}
	d := Decoder{rest: m.Origin[1:]}
	return origin{d.Short(), d.Octet(), d.ShortString(), d.ShortString()}
}

// BodySize checks a content header's frame, and returns the size that it declares.
func BodySize(header []byte) (uint64, *Error) {
	switch {
	case len(header) < headerPrefix:
		return 0, Errorf(FrameError, "a content header of %d bytes is cut short", len(header))
	case binary.BigEndian.Uint16(header) != basicClass:
		return 0, Errorf(UnexpectedFrame, "a content header of class %d follows basic.publish", binary.BigEndian.Uint16(header))
	case len(header)-headerPrefix > MaxHeaderSize:
		return 0, Errorf(PreconditionFailed, "the message's properties take %d bytes, and the limit is %d", len(header)-headerPrefix, MaxHeaderSize)
	}
	return binary.BigEndian.Uint64(header[4:]), nil
}

// A Content is a message being decoded. Used again and again, it allocates only
// for arrays, nested tables and binary values.
type Content struct {
	Message message.Message
	origin  []byte
}

// Decode sets c.Message from a content header, which the message then refers to.
func (c *Content) Decode(header []byte) *Error {
	m := &c.Message
	*m = message.Message{Properties: m.Properties[:0]}
	d := View(header)
	d.take(headerPrefix - 2)
	flags := d.Short()
	if flags&(hasClusterID-1) != 0 {
		return Errorf(SyntaxError, "the property flags 0x%04x name a property that the basic class does not have", flags)
	}
	var o origin
	text := func(flag uint16) (s string) {
		if flags&flag != 0 {
			s = d.ShortString()
			if s == "" {
				o.present |= flag
			}
		}
		return s
	}
	m.ContentType, m.ContentEncoding = text(hasContentType), text(hasContentEncoding)
	if flags&hasHeaders != 0 {
		m.Properties = d.table(m.Properties)
		if len(m.Properties) == 0 {
			o.present |= hasHeaders
		}
	}
	if flags&hasDeliveryMode != 0 {
		if mode := message.Persistence(d.Octet()); mode == message.Transient || mode == message.Persistent {
			m.Persistence = mode
		} else {
			o.present, o.mode = o.present|hasDeliveryMode, uint8(mode)
		}
	}
	if flags&hasPriority != 0 {
		m.Priority = message.PriorityOf(d.Octet())
	}
	m.CorrelationID, m.ReplyTo = text(hasCorrelationID), text(hasReplyTo)
	expiration := text(hasExpiration)
	m.ID = text(hasMessageID)
	if flags&hasTimestamp != 0 {
		m.Timestamp = time.Unix(int64(d.LongLong()), 0)
		if m.Timestamp.IsZero() {
			o.present |= hasTimestamp
		}
	}
	m.Type, m.UserID, m.AppID = text(hasType), text(hasUserID), text(hasAppID)
	o.clusterID = text(hasClusterID)
	if err := d.Err(); err != nil {
		return err
	}
	if flags&hasExpiration != 0 {
		ms, err := strconv.ParseInt(expiration, 10, 64)
		if err != nil || ms < 0 || ms > maxExpiration.Milliseconds() {
			return Errorf(PreconditionFailed, "invalid expiration %.40q: write a whole number of milliseconds from 0 to %d", expiration, maxExpiration.Milliseconds())
		}
		m.TTL = message.TTLOf(time.Duration(ms) * time.Millisecond)
		if expiration[0] < '1' && expiration != "0" { // a sign or a leading zero
			o.expiration = expiration
		}
	}
	if o != (origin{}) {
		c.setOrigin(o)
	}
	return nil
}

func (c *Content) setOrigin(o origin) {
	c.origin = Builder{b: c.origin[:0]}.Octet(originMark).Short(o.present).Octet(o.mode).ShortString(o.expiration).ShortString(o.clusterID).b
	c.Message.Origin = View(c.origin).rest
}

// TakeKeys returns the routing keys in the CC and BCC headers, and removes BCC. As
// in RabbitMQ, each must be an array, of which only the strings count.
func (c *Content) TakeKeys() (keys []string, _ *Error) {
	m, blind := &c.Message, false
	for i := range m.Properties {
		p := &m.Properties[i]
		if p.Name != "CC" && p.Name != "BCC" {
			continue
		}
		if p.Value.Kind() != message.KindArray {
			return nil, Errorf(PreconditionFailed, "invalid message: the header %s must be an array of routing keys", p.Name)
		}
		for _, item := range p.Value.Array() {
			if item.Kind() == message.KindString {
				keys = append(keys, item.String())
			}
		}
		blind = blind || p.Name == "BCC"
	}
	if blind {
		// Consumers still get a header table, if an empty one.
		m.Properties.Delete("BCC")
		if len(m.Properties) == 0 {
			o := originOf(m)
			o.present |= hasHeaders
			c.setOrigin(o)
		}
	}
	return keys, nil
}

// AppendHeader appends the content header frame for m. A property from another
// protocol that is too long for its short string goes in the header table.
func AppendHeader(b []byte, channel uint16, m *message.Message) []byte {
	w := begin(b, HeaderFrame, channel).Short(basicClass).Short(0).LongLong(uint64(len(m.Body))).Short(0)
	o := originOf(m)
	var flags uint16
	has := func(flag uint16, set bool) bool { return set || o.present&flag != 0 }
	text := func(flag uint16, s string) {
		if len(s) <= MaxShortString && has(flag, s != "") {
			flags |= flag
			w = w.ShortString(s)
		}
	}
	text(hasContentType, m.ContentType)
	text(hasContentEncoding, m.ContentEncoding)
	if long := overlong(m); has(hasHeaders, len(m.Properties)+len(long) > 0) {
		flags |= hasHeaders
		w = w.leave(w.enter().fields(m.Properties).fields(long))
	}
	if has(hasDeliveryMode, m.Persistence != message.Unstated) {
		flags |= hasDeliveryMode
		w = w.Octet(max(uint8(m.Persistence), o.mode))
	}
	if has(hasPriority, m.Priority.Set) {
		flags |= hasPriority
		w = w.Octet(m.Priority.Level)
	}
	text(hasCorrelationID, m.CorrelationID)
	text(hasReplyTo, m.ReplyTo)
	if m.TTL.Set && o.expiration != "" {
		text(hasExpiration, o.expiration)
	} else if ttl := lifetime(m); has(hasExpiration, ttl.Set) {
		flags |= hasExpiration
		at := len(w.b)
		w.b = strconv.AppendInt(append(w.b, 0), min(max(ttl.Duration, 0), maxExpiration).Milliseconds(), 10)
		w.b[at] = byte(len(w.b) - at - 1)
	}
	text(hasMessageID, m.ID)
	if has(hasTimestamp, !m.Timestamp.IsZero()) {
		flags |= hasTimestamp
		w = w.LongLong(uint64(m.Timestamp.Unix()))
	}
	text(hasType, m.Type)
	text(hasUserID, m.UserID)
	text(hasAppID, m.AppID)
	text(hasClusterID, o.clusterID)
	binary.BigEndian.PutUint16(w.b[w.start+headerPrefix-2:], flags)
	return w.End()
}

// lifetime gives an absolute expiry, which AMQP lacks, as a time to live.
func lifetime(m *message.Message) message.TTL {
	if m.TTL.Set || m.Expires.IsZero() {
		return m.TTL
	}
	return message.TTLOf(m.Expires.Sub(m.Received))
}

var overlongNames = [...]string{
	"x-content-type", "x-content-encoding", "x-correlation-id", "x-reply-to", "x-message-id", "x-type", "x-user-id", "x-app-id",
}

func overlong(m *message.Message) (long message.Properties) {
	for i, s := range [len(overlongNames)]string{
		m.ContentType, m.ContentEncoding, m.CorrelationID, m.ReplyTo, m.ID, m.Type, m.UserID, m.AppID,
	} {
		if len(s) > MaxShortString {
			long = append(long, message.Property{Name: overlongNames[i], Value: message.String(s)})
		}
	}
	return long
}
