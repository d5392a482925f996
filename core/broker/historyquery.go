package broker

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// A HistoryQuery picks messages from an audit trail, or from what a topic retains.
// A message has to meet all that is set.
type HistoryQuery struct {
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
	From *Offset
	// After, unless 0, is the position to go on from, in the direction of the search.
	After    uint64
	Backward bool
	// End, if set, is told the position beyond which lies all that arrives after the search has begun.
	End *uint64
}

// History yields the messages that a query picks, as Scan does. The ID of each is its
// position, and Due is when it went through.
func (s *Session) History(ctx context.Context, query HistoryQuery) iter.Seq2[*Found, error] {
	return func(yield func(*Found, error) bool) {
		sc, low, high, err := s.consult(query)
		if err == nil {
			if query.End != nil {
				*query.End = sc.upTo
			}
			wanted, text := mediaType(query.ContentType), []byte(query.Text)
			err = sc.run(ctx, func(f *Found) bool {
				if f.ID <= low || f.ID > high {
					return false
				}
				m, subject := &f.Message, f.Subject()
				picked := settled(&f.entry) && (query.Sender == "" || query.Sender == m.Sender) &&
					(wanted == "" || access.Match(wanted, mediaType(m.ContentType))) &&
					bytes.Contains(m.Body, text) && query.Selector.Matches(&subject) && s.mayShow(sc.only, m)
				return !picked || yield(f, nil)
			})
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

func (s *Session) mayShow(q *Queue, m *message.Message) bool {
	if q.archive.record != Retain || m.Destination == q.archive.of {
		return true
	}
	s.enter()
	defer s.leave()
	return s.conn.mayHearOld(q, m)
}

// consult returns a scanner for the positions above low and up to high.
func (s *Session) consult(query HistoryQuery) (sc *scanner, low, high uint64, err error) {
	h, k := s.enter(), archiveKey{query.Record, query.Of}
	defer s.leave()
	if k.record == Track {
		return nil, 0, 0, refusal.New(refusal.Invalid, "tracking keeps journeys, not messages")
	}
	if err := cmp.Or(s.ended(), k.check()); err != nil {
		return nil, 0, 0, err
	}
	if err := s.conn.mayConsult(k); err != nil {
		return nil, 0, 0, err
	}
	q := h.archiveOf(k.record, k.of)
	if q == nil {
		return nil, 0, 0, k.missing()
	}
	if high = h.journal.LastID(); !query.Until.IsZero() {
		high = h.before(q, query.Until)
	}
	if !query.Since.IsZero() {
		low = h.before(q, query.Since)
	}
	if query.From != nil {
		low = max(low, h.locate(q, query.From))
	}
	sc = &scanner{session: s, only: q, upTo: h.journal.LastID(), withMessages: true, search: Search{From: Place{Queue: q.Name}, Backward: query.Backward}}
	if !query.Backward {
		low = min(max(low, query.After), sc.upTo)
		sc.search.From.ID = low
		return sc, low, high, nil
	}
	if query.After != 0 {
		high = min(high, query.After-1)
	}
	sc.search.From.ID = high + 1
	return sc, low, high, nil
}
