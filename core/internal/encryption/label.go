package encryption

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/seal"
)

// A Label is what Message.Seal holds.
type Label struct {
	// Home is the destination for whose sake the body is encrypted.
	Home message.Destination
	// Readers is empty until the message is restricted.
	Readers []message.Destination
	// The dead letter's detail and the derived values, each encrypted, or empty.
	detail, derived string
}

// encode writes a label as texts: the detail, then each destination's exchange and key. The
// derived values, if there are any, follow derivedMark and run to the end.
func (l Label) encode() string {
	b := appendText(make([]byte, 0, 64), l.detail)
	b = appendText(appendText(b, l.Home.Exchange), l.Home.Key)
	for _, d := range l.Readers {
		b = appendText(appendText(b, d.Exchange), d.Key)
	}
	if l.derived != "" {
		b = append(append(b, derivedMark...), l.derived...)
	}
	return string(b)
}

// hideDetail drops the detail if there is no key.
func (l *Label) hideDetail(m *message.Message, key *seal.Key) {
	value, _ := m.Properties.Get(message.DeadDetailProperty)
	detail := value.String()
	l.detail = ""
	if detail == "" || len(detail) > maxHiddenDetail {
		return
	}
	if key != nil {
		l.detail = string(key.Seal([]byte(detail)))
	}
	m.Properties = slices.Clone(m.Properties)
	m.Properties.Set(message.DeadDetailProperty, message.String(hiddenDetail))
}

// derivedMark is a length that no name has.
const derivedMark = "\xff\xff"

func appendText(b []byte, text string) []byte {
	return append(append(b, byte(len(text)>>8), byte(len(text))), text...)
}

// LabelOf reads the label of a sealed message.
func LabelOf(m *message.Message) (l Label) {
	rest := m.Seal
	text := func() (text string) {
		if len(rest) < 2 {
			rest = ""
			return ""
		}
		end := min(2+int(rest[0])<<8+int(rest[1]), len(rest))
		text, rest = rest[2:end], rest[end:]
		return text
	}
	l.detail, l.Home = text(), message.Destination{Exchange: text(), Key: text()}
	for rest != "" && !strings.HasPrefix(rest, derivedMark) {
		l.Readers = append(l.Readers, message.Destination{Exchange: text(), Key: text()})
	}
	l.derived = strings.TrimPrefix(rest, derivedMark)
	return l
}

// hiddenDetail stands for a dead_detail that is in the label, since it may quote the body.
const hiddenDetail = "The detail is encrypted with the body."

// maxHiddenDetail is longer than any dead letter's detail.
const maxHiddenDetail = 2 * rewrite.MaxDetail

// Restrict is for a sealed message that is taken from a destination other than by delivery. From
// then on only the readers of where it has been may see the body.
func Restrict(m *message.Message, from message.Destination) {
	l := LabelOf(m)
	if m.Seal == "" || len(l.Readers) > 0 {
		return
	}
	if from != message.Queue(naming.DelayedQueue) && from != l.Home { // whoever may read that queue is no reader of all that waits there
		l.Readers = append(l.Readers, from)
	}
	l.Readers = append(l.Readers, l.Home)
	if m.Destination.IsTopic() && !slices.Contains(l.Readers, m.Destination) {
		l.Readers = append(l.Readers, m.Destination)
	}
	m.Seal = l.encode()
}

// LiftRestriction frees a message that is moved back to where it could be read, or on to a
// destination that has the sealer to. The caller lets only its readers do the second.
func LiftRestriction(m *message.Message, to Sealer) {
	if m.Seal == "" {
		return
	}
	l := LabelOf(m)
	if to.Key != nil {
		l.Home, l.Readers = to.Home, nil
	} else if slices.Contains(l.Readers, m.Destination) {
		l.Readers = nil
	}
	m.Seal = l.encode()
}
