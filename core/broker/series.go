package broker

import (
	"cmp"
	"container/list"
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/refusal"
)

const (
	// seriesWindow is how far behind its highest number a series tells a number
	// that was accepted from one that was not. A sender keeps fewer unconfirmed.
	seriesWindow = 8192
	// A series that has no connection is kept this long, and only the latest so many.
	seriesLife    = 7 * 24 * time.Hour
	maxIdleSeries = 100_000
)

// A series is which of one client's numbered sends and commits have been
// accepted. It outlives the client's connections, in one small record.
type series struct {
	name string
	high uint64
	gaps []gap // below high, in order: refused, or never seen
	used int64 // in seconds

	conn *Conn
	idle *list.Element // set while conn is not
}

type gap struct{ first, last uint64 }

type allSeries struct {
	byName  map[string]*series
	idle    list.List // of *series, the longest idle first
	scratch []byte
}

func (s *series) gapOf(n uint64) (int, bool) {
	i, _ := slices.BinarySearchFunc(s.gaps, n, func(sealer gap, n uint64) int { return cmp.Compare(sealer.last, n) })
	return i, i < len(s.gaps) && s.gaps[i].first <= n
}

func (s *series) has(n uint64) bool {
	if n > s.high {
		return false
	}
	_, missing := s.gapOf(n)
	return !missing
}

// forgot reports whether n is so old that has cannot tell.
func (s *series) forgot(n uint64) bool { return n < s.high && s.high-n > seriesWindow }

func (s *series) add(n uint64) {
	if n > s.high {
		if n > s.high+1 {
			s.gaps = append(s.gaps, gap{s.high + 1, n - 1})
		}
		for s.high = n; len(s.gaps) > 0 && n-s.gaps[0].last > seriesWindow; {
			s.gaps = s.gaps[1:]
		}
	} else if !s.forgot(n) && !s.has(n) {
		i, _ := s.gapOf(n)
		parts := []gap{{s.gaps[i].first, n - 1}, {n + 1, s.gaps[i].last}}
		s.gaps = slices.Replace(s.gaps, i, i+1, slices.DeleteFunc(parts, func(sealer gap) bool { return sealer.first > sealer.last })...)
	}
}

func (s *series) append(b []byte) []byte {
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(s.used)), s.high)
	for _, sealer := range s.gaps {
		b = binary.AppendUvarint(binary.AppendUvarint(b, s.high-sealer.first), sealer.last-sealer.first)
	}
	return b
}

func (s *series) decode(b []byte) {
	next := func() uint64 {
		n, size := binary.Uvarint(b)
		b = b[min(max(size, 1), len(b)):]
		return n
	}
	for s.used, s.high = int64(next()), next(); len(b) > 0; {
		first := s.high - next()
		s.gaps = append(s.gaps, gap{first, first + next()})
	}
}

func (h *host) loadSeries() {
	h.series.byName = map[string]*series{}
	var loaded []*series
	for name, record := range h.journal.All(seriesTable) {
		s := &series{name: name}
		s.decode([]byte(record))
		h.series.byName[name], loaded = s, append(loaded, s)
	}
	slices.SortFunc(loaded, func(a, b *series) int { return cmp.Compare(a.used, b.used) })
	for _, s := range loaded {
		s.idle = h.series.idle.PushBack(s)
	}
}

// resume gives c the series that its options name. A connection that still has
// it is one that its client has given up on, and ends.
func (c *Conn) resume() {
	all, name := &c.host.series, c.ownName(c.options.Series)
	if s := all.byName[name]; s != nil && s.conn != nil {
		s.conn.end(refusal.New(refusal.Unavailable, "the client has connected again"))
		c.host.flush()
	}
	s := all.byName[name]
	if s == nil {
		s = &series{name: name}
		all.byName[name] = s
	} else {
		all.idle.Remove(s.idle)
	}
	s.conn, s.idle, c.series = c, nil, s
}

func (c *Conn) leaveSeries() {
	s, h := c.series, c.host
	if s == nil {
		return
	}
	s.conn, s.used, s.idle = nil, h.now.Unix(), h.series.idle.PushBack(s)
	if s.high == 0 {
		h.forgetSeries(s)
	}
}

func (h *host) forgetSeries(s *series) {
	h.series.idle.Remove(s.idle)
	delete(h.series.byName, s.name)
	h.journal.Unset(seriesTable, s.name)
}

func (h *host) expireSeries() {
	idle, oldest := &h.series.idle, h.secondsAgo(seriesLife)
	for n := 0; n < sliceSize && idle.Len() > 0; n++ {
		s := idle.Front().Value.(*series)
		if s.used >= oldest && idle.Len() <= maxIdleSeries {
			return
		}
		h.forgetSeries(s)
	}
}

// noteNumber need not store the number of a transient message: a crash that
// loses the one loses the other.
func (c *Conn) noteNumber(n uint64, store bool) {
	s, h := c.series, c.host
	if s.add(n); store {
		s.used = h.now.Unix()
		h.series.scratch = s.append(h.series.scratch[:0])
		h.journal.Advance(seriesTable, s.name, h.series.scratch)
	}
}

// Accepted reports whether the send or commit with that number has taken effect.
// A later Reply waits until it is on disk. A number beyond seriesWindow is Invalid.
func (s *Session) Accepted(number uint64) (bool, error) {
	s.enter()
	defer s.leave()
	return Once{Number: number}.check(s.conn)
}

// EndSeries forgets the connection's series. The client will repeat nothing.
func (s *Session) EndSeries() {
	h := s.enter()
	defer s.leave()
	if series := s.conn.series; series != nil && s.ended() == nil {
		series.high, series.gaps = 0, nil
		h.journal.Unset(seriesTable, series.name)
	}
}
