package history

import (
	"bytes"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/stream"
)

// A Query picks messages from an audit trail, or from what a topic retains.
// A message has to meet all that is set.
type Query struct {
	Of     message.Destination
	Record Record
	// Since and Until bound when it went through. Until itself is left out.
	Since, Until time.Time
	// Sender is the user whom the hub authenticated.
	Sender string
	// ContentType is compared without case or parameters, and * in it is any text.
	ContentType string
	// Text is looked for in the body, byte for byte.
	Text     string
	Selector *selector.Selector
	// From, if set, leaves out what comes before it.
	From *stream.Offset
	// After, unless 0, is the position to go on from, in the direction of the search.
	After    uint64
	Backward bool
	// End, if set, is told the position beyond which lies all that arrives after the search has begun.
	End *uint64
}

// Range returns the positions to search in a log: those above low and up to high. last is the newest that there can be.
func (q *Query) Range(l *Log, last uint64, now time.Time) (low, high uint64) {
	high = last
	if !q.Until.IsZero() {
		high = l.Before(q.Until)
	}
	if !q.Since.IsZero() {
		low = l.Before(q.Since)
	}
	if q.From != nil {
		from, _ := l.Locate(q.From, now)
		low = max(low, from)
	}
	if !q.Backward {
		low = min(max(low, q.After), last)
	} else if q.After != 0 {
		high = min(high, q.After-1)
	}
	return low, high
}

// Filter returns the test of a message against the rest of the query. That needs no lock.
func (q *Query) Filter() func(*selector.Subject) bool {
	wanted, text := mediaType(q.ContentType), []byte(q.Text)
	return func(subject *selector.Subject) bool {
		m := subject.Message
		return (q.Sender == "" || q.Sender == m.Sender) && (wanted == "" || access.Match(wanted, mediaType(m.ContentType))) &&
			bytes.Contains(m.Body, text) && q.Selector.Matches(subject)
	}
}

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// RetroactiveOffset returns where one of ActiveMQ's retroactive consumers begins, or nil if its topics retain nothing.
func (r *Recorder) RetroactiveOffset(sources []message.Destination) (*stream.Offset, error) {
	if d := sources[0]; len(sources) == 1 && d.IsTopic() && !strings.ContainsAny(naming.BindingKey(d.Key), "*#") {
		if l := r.Open(Key{Retain, d}); l != nil && l.Active() {
			return &stream.Offset{}, nil
		}
		return nil, nil
	}
	keys := route.New[int](route.Topic)
	for i, d := range sources {
		if d.IsTopic() {
			_ = keys.Add(naming.BindingKey(d.Key), nil, i) // a topic router takes any key
		}
	}
	for k, l := range r.logs {
		if k.Record == Retain && l.Active() && len(keys.Route(k.Of.Key, nil, nil)) > 0 {
			return nil, refusal.New(refusal.Invalid, "a retroactive subscription to topics that retain messages names one of them, with no wildcard")
		}
	}
	return nil, nil
}
