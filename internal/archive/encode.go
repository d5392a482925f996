package archive

import (
	"encoding/base64"
	"strconv"
	"time"
)

// appendTo appends what encoding/json would make of a record that is being exported, and a newline.
// It is ours because reflection took half of an export's time.
func (r *record) appendTo(b []byte) []byte {
	o := object{append(b, '{')}
	o.text("id", r.ID)
	for i, text := range r.texts() {
		o.text(textKeys[i], *text)
	}
	if r.Priority != nil {
		o.json = strconv.AppendUint(o.key("priority"), uint64(*r.Priority), 10)
	}
	if r.Persistent != nil {
		o.json = strconv.AppendBool(o.key("persistent"), *r.Persistent)
	}
	o.time("received", r.Received)
	o.time("timestamp", r.Timestamp)
	o.time("expires", r.Expires)
	o.time("deliver_at", r.DeliverAt)
	o.text("ttl", r.TTL)
	if len(r.Base64) > 0 {
		o.json = appendEncoded(o.key("base64"), r.Base64)
	}
	o.raw("properties", r.Properties)
	o.raw("property_types", r.PropertyTypes)
	o.text("body_kind", r.BodyKind)
	if r.Body != nil {
		o.json = appendQuoted(o.key("body"), *r.Body)
	}
	if len(r.BodyBase64) > 0 {
		o.json = append(base64.StdEncoding.AppendEncode(append(o.key("body_base64"), '"'), r.BodyBase64), '"')
	}
	return append(o.json, '}', '\n')
}

// An object is one of JSON's that has been begun. Its methods leave out an empty value.
type object struct{ json []byte }

// key returns the object with a key that has yet to get its value.
func (o *object) key(key string) []byte {
	b := o.json
	if b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	return append(append(append(b, '"'), key...), '"', ':')
}

func (o *object) text(key, text string) {
	if text != "" {
		o.json = appendQuoted(o.key(key), text)
	}
}

func (o *object) raw(key string, value []byte) {
	if len(value) > 0 {
		o.json = append(o.key(key), value...)
	}
}

func (o *object) time(key string, t instant) {
	switch {
	case t.IsZero():
	case fitsRFC3339(t.Time):
		o.json = append(t.UTC().AppendFormat(append(o.key(key), '"'), time.RFC3339Nano), '"')
	default:
		o.json = strconv.AppendInt(o.key(key), t.UnixMilli(), 10)
	}
}
