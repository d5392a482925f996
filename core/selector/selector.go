// Package selector parses and evaluates JMS message selectors (JMS 2.0, section
// 3.8.1). It knows messages, and nothing of queues. It is not API.
package selector

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
)

const (
	maxLength = 64 << 10
	maxDepth  = 100
	maxCostly = 64
	// maxBody bounds what one message can cost.
	maxBody               = 1 << 20
	quickBody, quickSteps = 4 << 10, 10_000
)

// A Subject is a message, with what the queue that holds it knows about it.
type Subject struct {
	Message     *message.Message
	ID          uint64    // JMSMessageID, if the message has no ID
	Deliveries  int       // JMSXDeliveryCount
	Redelivered bool      // JMSRedelivered
	State       string    // JMS_SLUICE_State
	Due         time.Time // JMSDeliveryTime, if not zero
}

// A Selector is a parsed condition. It is safe for concurrent use. A nil or zero
// Selector matches every message.
type Selector struct {
	text   string
	root   *node
	costly bool
}

// Parse reads a selector. As in JMS, blank text is no selector, and gives nil.
func Parse(text string) (*Selector, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("invalid selector: it has %d bytes, and the limit is %d", len(text), maxLength)
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil //nolint:nilnil // nil is the selector that matches everything
	}
	// The tree refers to the text, which may lie in a connection's buffer.
	text = strings.Clone(text)
	root, costly, bad := parse(text)
	if bad != nil {
		return nil, fmt.Errorf("invalid selector at character %d: %s", utf8.RuneCountInString(text[:bad.offset])+1, bad.cause)
	}
	return &Selector{text, root, costly}, nil
}

// Matches reports whether the selector is true of a message, as opposed to false
// or unknown. It allocates only to evaluate XPath.
func (s *Selector) Matches(subject *Subject) bool {
	if s == nil || s.root == nil {
		return true
	}
	var work scratch
	return asTruth(s.root.evaluate(subject, &work)) == yes
}

// Costly reports whether the time that Matches takes can grow with the body.
func (s *Selector) Costly() bool { return s != nil && s.costly }

// MatchesQuickly is Matches for a caller that holds a lock. It gives up, and known
// is false, rather than take more than about a millisecond.
func (s *Selector) MatchesQuickly(subject *Subject) (matches, known bool) {
	if !s.Costly() {
		return s.Matches(subject), true
	}
	if len(subject.Message.Body) > quickBody {
		return false, false
	}
	work := scratch{spent: maxSteps - quickSteps}
	matches = asTruth(s.root.evaluate(subject, &work)) == yes
	return matches, work.xml == nil || work.xml.steps <= maxSteps
}

// String returns the text that was parsed.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// MarshalText implements encoding.TextMarshaler.
func (s *Selector) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Selector) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err != nil {
		return err
	}
	if *s = (Selector{}); parsed != nil {
		*s = *parsed
	}
	return nil
}
