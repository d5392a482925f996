package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
)

// A Stage is one thing that happened to a message.
type Stage struct {
	Time time.Time `json:"time"`
	// Event is accepted, acquired, arrived, step, refused, dropped, audited, retained,
	// queued, delivered, returned, released, rejected, acknowledged, sent_on, moved,
	// copied, replayed, repeated, dead_lettered, discarded or deleted.
	Event string `json:"event"`
	// At is a destination, and ID the message's id or position there.
	At string `json:"at,omitempty"`
	ID uint64 `json:"id,omitempty,string"`
	// By is a user, a flow or a step. Via is a protocol and address, or a flow's far end.
	By     string `json:"by,omitempty"`
	Via    string `json:"via,omitempty"`
	Detail string `json:"detail,omitempty"`

	correlationID, traceParent string
	number                     uint64 // orders stages, and is the same in each record that has this one
}

// texts yields the texts under the names with which they are stored.
func (st *Stage) texts(yield func(string, *string) bool) {
	_ = yield("event", &st.Event) && yield("at", &st.At) && yield("by", &st.By) && yield("via", &st.Via) &&
		yield("detail", &st.Detail) && yield("correlation", &st.correlationID) && yield("trace", &st.traceParent)
}

// stageOf refers to the memory of f.
func stageOf(f *Found) Stage {
	st := Stage{Time: f.Due.UTC()}
	for name, text := range st.texts {
		value, _ := f.Message.Properties.Get(name)
		*text, _ = value.Text()
	}
	id, _ := rewrite.IntegerProperty(&f.Message, "id")
	number, _ := rewrite.IntegerProperty(&f.Message, "n")
	st.ID, st.number = uint64(id), uint64(number)
	return st
}

// A Journey is all that is known of one sent message, and of whatever was made from it.
type Journey struct {
	// ID is the hub's serial number for the message, and MessageID its sender's name for it.
	ID            uint64 `json:"id,string"`
	MessageID     string `json:"message_id,omitempty"`
	CorrelationID string `json:"correlation_id,omitempty"`
	TraceParent   string `json:"traceparent,omitempty"`
	Sender        string `json:"sender"`
	// Stages are in order. Of a long journey, Omitted many are left out of the middle.
	Stages  []Stage `json:"stages"`
	Omitted int     `json:"omitted,omitempty"`
}

// The bounds of an answer.
const (
	maxJourneys = 100
	maxStages   = 1000
)

// A JourneyQuery picks journeys.
type JourneyQuery struct {
	// ID is a sender's message id, a correlation id, a W3C trace id or traceparent, or any id
	// that the hub has given the message. If it is empty, any journey will do.
	ID string
	// Of, unless zero, is the tracked destination.
	Of message.Destination
	// Limit is 20 by default, and at most maxJourneys.
	Limit int
}

func (query *JourneyQuery) picks(m *message.Message, st *Stage) bool {
	id := query.ID
	if id == "" || id == m.ID || id == st.correlationID || id == st.traceParent || len(id) == 32 && strings.Contains(st.traceParent, "-"+id+"-") {
		return true
	}
	n, err := strconv.ParseUint(id, 10, 64)
	return err == nil && n != 0 && (n == m.Serial || n == st.ID)
}

// Journeys returns the latest journeys that a query picks, newest first: the user's own
// messages, and all those of the destinations that the user owns.
func (s *Session) Journeys(ctx context.Context, query JourneyQuery) ([]Journey, error) {
	logs, upTo, err := s.trackLogs(query.Of)
	if err != nil {
		return nil, err
	}
	limit := min(cmp.Or(max(query.Limit, 0), 20), maxJourneys)
	// each visits the stages that the user may see, from the newest back, in each record until visit is done.
	each := func(visit func(f *Found, st *Stage, owned bool) bool) error {
		for q, owned := range logs {
			own := s.senderNames(q.archive.of)
			sc := &scanner{session: s, only: q, upTo: upTo, withMessages: true, search: Search{Backward: true}}
			if err := sc.run(ctx, func(f *Found) bool {
				st := stageOf(f)
				return !owned && !slices.Contains(own, f.Message.Sender) || visit(f, &st, owned)
			}); err != nil {
				return err
			}
		}
		return nil
	}

	// A journey's stages all come after its serial, which bounds both searches.
	var serials []uint64
	if err := each(func(f *Found, st *Stage, _ bool) bool {
		if at, found := slices.BinarySearch(serials, f.Message.Serial); !found && query.picks(&f.Message, st) {
			serials = slices.Insert(serials, at, f.Message.Serial)
			serials = serials[max(len(serials)-limit, 0):]
		}
		return len(serials) < limit || f.ID > serials[0]
	}); err != nil || len(serials) == 0 {
		return nil, err
	}
	found := map[uint64]*Journey{}
	if err := each(func(f *Found, st *Stage, owned bool) bool {
		if m := &f.Message; slices.Contains(serials, m.Serial) {
			if found[m.Serial] == nil {
				found[m.Serial] = &Journey{ID: m.Serial, Sender: strings.Clone(m.Sender)}
			}
			found[m.Serial].MessageID = cmp.Or(found[m.Serial].MessageID, strings.Clone(m.ID))
			found[m.Serial].add(*st, owned)
		}
		return f.ID > serials[0]
	}); err != nil {
		return nil, err
	}
	var journeys []Journey
	for _, serial := range slices.Backward(slices.Sorted(maps.Keys(found))) {
		found[serial].order()
		journeys = append(journeys, *found[serial])
	}
	return journeys, nil
}

// Tracking reports whether any destination of the virtual host is tracked.
func (s *Session) Tracking() bool {
	h := s.enter()
	defer s.leave()
	return h.history.tracks
}

// trackLogs returns the records to search, and for each whether the user owns it.
func (s *Session) trackLogs(of message.Destination) (logs map[*Queue]bool, upTo uint64, err error) {
	h := s.enter()
	defer s.leave()
	logs = map[*Queue]bool{}
	for k, q := range h.history.lines {
		if k.record == Track && (of == message.Destination{} || of == k.of) {
			logs[q] = s.conn.rights.Owns(k.of)
		}
	}
	if k := (archiveKey{Track, of}); len(logs) == 0 && of != (message.Destination{}) && h.configuredRecord(k) == nil {
		return nil, 0, cmp.Or(s.ended(), k.missing())
	}
	return logs, h.journal.LastID(), s.ended()
}

// add takes stages from the newest back. Only an owner learns clients' addresses.
func (j *Journey) add(st Stage, owned bool) {
	if !owned {
		st.Via, _, _ = strings.Cut(st.Via, " ")
	}
	for _, text := range st.texts {
		*text = strings.Clone(*text)
	}
	j.CorrelationID, j.TraceParent = cmp.Or(st.correlationID, j.CorrelationID), cmp.Or(st.traceParent, j.TraceParent)
	if i := slices.IndexFunc(j.Stages, func(had Stage) bool { return had.number == st.number }); i >= 0 {
		j.Stages[i].Via = max(j.Stages[i].Via, st.Via)
		return
	}
	if len(j.Stages) == maxStages {
		j.Stages, j.Omitted = slices.Delete(j.Stages, maxStages/2, maxStages/2+1), j.Omitted+1
	}
	j.Stages = append(j.Stages, st)
}

// order also drops the beginning that several records each have of a message that went to them all.
func (j *Journey) order() {
	slices.SortFunc(j.Stages, func(a, b Stage) int { return cmp.Compare(a.number, b.number) })
	var told []Stage
	first := j.Stages[0].number
	j.Stages = slices.DeleteFunc(j.Stages, func(st Stage) bool {
		switch {
		case st.Event == "accepted" || st.Event == "acquired" || st.Event == "arrived":
			return st.number != first
		case st.Event != "step" && (st.Event != "dead_lettered" || st.ID != 0):
			return false
		}
		st.number, st.Time = 0, time.Time{}
		seen := slices.Contains(told, st)
		told = append(told, st)
		return seen
	})
}
