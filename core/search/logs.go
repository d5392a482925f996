package search

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/stream"
)

// History yields the messages that a query picks, as Scan does. The ID of each is its
// position, and Due is when it went through.
func (s *Searcher) History(ctx context.Context, query history.Query) iter.Seq2[*Found, error] {
	return func(yield func(*Found, error) bool) {
		if err := s.searchLog(ctx, query, func(f *Found) bool { return yield(f, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (s *Searcher) searchLog(ctx context.Context, query history.Query, yield func(*Found) bool) error {
	k := history.Key{Record: query.Record, Of: query.Of}
	if k.Record == history.Track {
		return refusal.New(refusal.Invalid, "tracking keeps journeys, not messages")
	}
	s.session.Enter()
	l, err := s.parts.History.OpenFor(s.reader.Rights, k)
	err = cmp.Or(s.session.Err(), err)
	if l == nil || err != nil {
		s.session.Leave()
		return cmp.Or(err, k.Missing())
	}
	sc := &scanner{Searcher: s, upTo: s.parts.Journal.LastID(), withMessages: true, query: Query{Backward: query.Backward}}
	low, high := query.Range(l, sc.upTo, s.session.Now())
	s.session.Leave()
	sc.query.From = Place{Queue: l.Name(), ID: low}
	if query.Backward {
		sc.query.From.ID = high + 1
	}
	if query.End != nil {
		*query.End = sc.upTo
	}
	picks := query.Filter()
	mayRead := func(m *message.Message) bool {
		if l.Record != history.Retain || m.Destination == l.Of {
			return true
		}
		s.session.Enter()
		defer s.session.Leave()
		return l.MayShow(s.reader.Rights, m)
	}
	return sc.scan(ctx, []store.Store{l}, func(f *Match) bool {
		if f.ID <= low || f.ID > high {
			return false
		}
		if !stream.IsVisible(&f.Entry) || !picks(new(f.Subject())) || !mayRead(&f.Message) {
			return true
		}
		return yield(&f.Found)
	})
}

// Journeys returns the latest journeys that a query picks, newest first: the user's own
// messages, and all those of the destinations that the user owns.
func (s *Searcher) Journeys(ctx context.Context, query history.JourneyQuery) ([]history.Journey, error) {
	s.session.Enter()
	logs, err := s.parts.History.TrackLogs(query.Of)
	upTo, owned, senders := s.parts.Journal.LastID(), make([]bool, len(logs)), make([][]string, len(logs))
	for i, l := range logs {
		owned[i], senders[i] = s.reader.Rights.Owns(l.Of), s.session.SenderNames(l.Of)
	}
	err = cmp.Or(s.session.Err(), err)
	s.session.Leave()
	if err != nil {
		return nil, err
	}
	return query.Find(func(visit func(history.StoredStage) bool) error {
		for i, l := range logs {
			sc := &scanner{Searcher: s, upTo: upTo, withMessages: true, withoutSteps: true, query: Query{Backward: true}}
			err := sc.scan(ctx, []store.Store{l}, func(f *Match) bool {
				if !owned[i] && !slices.Contains(senders[i], f.Message.Sender) {
					return true
				}
				return visit(history.StoredStage{Position: f.ID, Time: f.Due, Message: &f.Message, Owned: owned[i]})
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
