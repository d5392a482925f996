package queue_test

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

var modelSeeds = flag.Uint64("seeds", 12, "how many seeds the model of the index is run with")

// tiny sizes let a few hundred messages reach many blocks, pages, checkpoints and purges.
var tiny = journal.Sizes{Page: 2048, Inline: 512, Chunk: 700, Purge: 4096, Checkpoint: 12 << 10, Block: 8, Resident: 24}

// A store is a journal with its index, whose lock the test holds.
type store struct {
	*journal.Journal
	index  *queue.Index
	disk   *journaltest.Disk
	mu     sync.Mutex
	budget journal.Budget
	warned []error
}

// An owner collects a store's warnings.
type owner struct {
	journaltest.Idle
	store *store
}

func (o owner) Warn(_ string, cause error) { o.store.warned = append(o.store.warned, cause) }

func open(t *testing.T, disk *journaltest.Disk, sizes journal.Sizes, memory int64) *store {
	t.Helper()
	s := &store{disk: disk}
	s.budget.Memory.SetLimit(memory)
	s.Journal = journal.New(disk, &s.mu, owner{store: s}, &s.budget, sizes)
	s.index = queue.NewIndex(s.Journal)
	if err := s.Open(s.index); err != nil {
		t.Fatal(err)
	}
	s.mu.Lock()
	return s
}

func (s *store) close() error {
	s.mu.Unlock()
	return s.Close()
}

// rest lets go of the lock for so long, and until the background has nothing more to do.
func (s *store) rest(d time.Duration) {
	s.Flush()
	s.mu.Unlock()
	defer s.mu.Lock()
	time.Sleep(d)
	synctest.Wait()
}

// A modelled entry is what the index should say of one.
type modelled struct {
	journal.Entry // with no Ref
	state         queue.State
	body          []byte
}

// A model plays random operations on an index, and on plain maps beside it.
type model struct {
	*store
	t       *testing.T
	random  *rand.Rand
	memory  int64
	now     int64
	queues  [3]map[uint64]*modelled
	cursors [3][2]queue.Cursor
}

func (m *model) q(n int) *queue.Queue { return m.index.Queue(uint64(n + 1)) }

func (m *model) sorted(n int) []*modelled {
	return slices.SortedFunc(maps.Values(m.queues[n]), func(a, b *modelled) int { return queue.Compare(a.Key(), b.Key()) })
}

func (m *model) stateFor(e *journal.Entry) queue.State {
	if e.Due > m.now {
		return queue.Delayed
	}
	return queue.Ready
}

func (m *model) add(n int, e *journal.Entry, body []byte) {
	m.q(n).Insert(e, m.stateFor(e))
	m.queues[n][e.ID] = &modelled{*e, m.stateFor(e), body}
	m.queues[n][e.ID].Ref = journal.Ref{}
}

func (m *model) put(n int) {
	r := m.random
	body := journaltest.Content(r.Uint64(), []int{1, 40, 300, 1500}[min(r.IntN(40)/13, 3)])
	e := journal.Entry{BodySize: uint32(len(body)), Priority: uint8(r.IntN(n + 1)), Enqueued: uint32(m.now / 1000)}
	if r.IntN(4) < n {
		e.Due = m.now + r.Int64N(60_000)
	}
	if r.IntN(8) < n {
		e.Expires = m.now + r.Int64N(90_000)
	}
	if r.IntN(10) == 0 {
		e.Flags = journal.Transient
	}
	places := []journal.Place{{Queue: uint64(n + 1), Entry: e}}
	if r.IntN(6) == 0 {
		places = append(places, journal.Place{Queue: uint64((n+1)%3 + 1), Entry: e})
	}
	for i := range places {
		places[i].Entry.ID = m.NextID()
	}
	m.Put(&journal.Content{Body: body}, places)
	for _, place := range places {
		m.add(int(place.Queue-1), &place.Entry, body)
	}
}

func (m *model) remove(n int, e *queue.Entry) {
	m.Remove(uint64(n+1), &e.Entry)
	m.Release(&e.Entry)
	delete(m.queues[n], e.ID)
	m.q(n).Remove(e)
}

// some returns one of a queue's entries, or nil.
func (m *model) some(n int) (*queue.Entry, *modelled) {
	all := m.sorted(n)
	if len(all) == 0 {
		return nil, nil
	}
	want := all[m.random.IntN(len(all))]
	return m.q(n).Find(want.Key()), want
}

// take has a cursor take its next entry. The second cursor wants only odd ids.
func (m *model) take(n, which int) {
	q, c := m.q(n), &m.cursors[n][which]
	e := next(q, c)
	for ; e != nil && which == 1 && e.ID%2 == 0; e = next(q, c) {
		q.Skip(c, e)
	}
	all := m.sorted(n)
	i := slices.IndexFunc(all, func(x *modelled) bool { return x.state == queue.Ready && (which == 0 || x.ID%2 == 1) })
	if (e == nil) != (i < 0) || e != nil && e.ID != all[i].ID {
		m.t.Fatalf("cursor %d of queue %d is given %+v, and should be given the entry at place %d", which, n, e, i)
	}
	if e == nil {
		return
	}
	if data := q.Read(c, e); data != nil && !bytes.Equal(data, all[i].body) {
		m.t.Fatalf("entry %d has another's message", e.ID)
	}
	q.Take(e, c)
	all[i].state = queue.Unacked
	if m.random.IntN(5) > 0 {
		m.remove(n, e)
	}
}

func (m *model) passTime() {
	m.now += m.random.Int64N(3000)
	for n := range m.queues {
		for q := m.q(n); q.NextTimer() != 0 && q.NextTimer() <= m.now; {
			q.Fire(m.now, 5, func(e *queue.Entry) {
				switch want := m.queues[n][e.ID]; {
				case !want.state.Queued():
					m.t.Fatalf("entry %d has fired in the state %d", e.ID, want.state)
				case e.Expires != 0 && e.Expires < m.now:
					q.Set(e, queue.Held)
					want.state = queue.Held
				case want.state == queue.Delayed && e.Due <= m.now:
					q.Set(e, queue.Ready)
					want.state = queue.Ready
				default:
					m.t.Fatalf("entry %d has fired early", e.ID)
				}
			})
		}
		for _, e := range m.queues[n] {
			if e.state.Queued() && e.Expires != 0 && e.Expires < m.now || e.state == queue.Delayed && e.Due <= m.now {
				m.t.Fatalf("entry %d has not fired", e.ID)
			}
		}
	}
}

func (m *model) step() {
	n := m.random.IntN(3)
	e, want := m.some(n)
	switch action := m.random.IntN(100); {
	case action < 25:
		for range 1 + m.random.IntN(12) {
			m.put(n)
		}
	case action < 45:
		for range 1 + m.random.IntN(8) {
			m.take(n, m.random.IntN(2))
		}
	case action < 55:
		m.passTime()
	case action < 75:
		m.rest(time.Duration(m.random.IntN(8)/7) * 3 * time.Second)
	case e == nil:
	case action < 85:
		m.remove(n, e)
	case action < 93:
		e.Failures, e.Due = e.Failures+1, m.now+m.random.Int64N(2)*m.random.Int64N(20_000)
		m.Update(uint64(n+1), &e.Entry)
		m.q(n).Set(e, m.stateFor(&e.Entry))
		want.Failures, want.Due, want.state = e.Failures, e.Due, e.State()
	case action < 99:
		to := journal.Place{Queue: uint64((n+1)%3 + 1), Entry: e.Entry}
		to.Entry.ID = m.NextID()
		m.Link(uint64(n+1), &e.Entry, &to)
		m.remove(n, e)
		m.add((n+1)%3, &to.Entry, want.body)
	case m.random.IntN(4) == 0:
		m.q(n).Purge(true, func(e *queue.Entry) bool { return e.State().Queued() }, nil)
		maps.DeleteFunc(m.queues[n], func(_ uint64, e *modelled) bool { return e.state.Queued() })
	}
}

// compare returns the first difference between the index and the model.
func (m *model) compare() error {
	for n := range m.queues {
		q, want := m.q(n), m.sorted(n)
		var counts [queue.Held + 1]int
		var size int64
		for _, e := range want {
			counts[e.state]++
			size += int64(e.BodySize)
		}
		for state := queue.Ready; state <= queue.Held; state++ {
			if q.Count(state) != counts[state] {
				return fmt.Errorf("queue %d counts %d in the state %d, want %d", n, q.Count(state), state, counts[state])
			}
		}
		if count, got := q.Total(); count != len(want) || got != size {
			return fmt.Errorf("queue %d counts %d of %d bytes, want %d of %d", n, count, got, len(want), size)
		}
		if e := q.Oldest(); len(want) > 0 && (e == nil || e.ID != slices.Min(slices.Collect(maps.Keys(m.queues[n])))) {
			return fmt.Errorf("the oldest of queue %d is %+v", n, e)
		}
		var got []modelled
		for e := range q.After(queue.Start) {
			got = append(got, modelled{Entry: e.Entry, state: e.State()})
		}
		for i := range max(len(got), len(want)) {
			if err := m.compareEntry(q, got, want, i); err != nil {
				return fmt.Errorf("queue %d, place %d: %w", n, i, err)
			}
		}
	}
	return m.Err()
}

func (m *model) compareEntry(q *queue.Queue, got []modelled, want []*modelled, i int) (err error) {
	if i >= min(len(got), len(want)) {
		return fmt.Errorf("there are %d entries, want %d", len(got), len(want))
	}
	got[i].Ref = journal.Ref{}
	if got[i].Entry != want[i].Entry || got[i].state != want[i].state {
		return fmt.Errorf("got %+v in the state %d, want %+v in the state %d", got[i].Entry, got[i].state, want[i].Entry, want[i].state)
	}
	var data []byte
	for e := q.Find(want[i].Key()); e != nil && data == nil && err == nil; e = q.Find(want[i].Key()) {
		data, err = m.Fetch(e.Ref)
	}
	if err == nil && !bytes.Equal(data, want[i].body) {
		return errors.New("the message is wrong")
	}
	return err
}

func (m *model) recoverFrom(disk *journaltest.Disk) {
	m.store, m.cursors = open(m.t, disk, tiny, m.memory), [3][2]queue.Cursor{}
	now := m.now
	for n := range m.queues {
		m.q(n).Recover(func(e *queue.Entry) queue.State {
			if e.Due > now {
				return queue.Delayed
			}
			return queue.Ready
		})
		maps.DeleteFunc(m.queues[n], func(_ uint64, e *modelled) bool { return !e.Durable() })
		for _, e := range m.queues[n] {
			e.state = m.stateFor(&e.Entry)
		}
	}
}

// restart goes on from what a kill would leave, after something or nothing has happened to the index's files.
func (m *model) restart(follower *journaltest.Index) {
	if err := m.Wait(m.Tail()); err != nil {
		m.t.Fatal(err)
	}
	disk, r := m.disk.Snapshot(), m.random
	if err := m.close(); err != nil {
		m.t.Fatal(err)
	}
	flip := func(data []byte) []byte {
		for i := 0; i < len(data); i += 1 + r.IntN(3000) {
			data[i] ^= 1 << r.IntN(8)
		}
		return data
	}
	how := r.IntN(10)
	disk.Index().Rewrite(func(blocks, checkpoint []byte) ([]byte, []byte) {
		switch how {
		case 0:
			return flip(blocks), checkpoint
		case 1:
			return blocks, flip(checkpoint)
		case 2:
			return blocks[:len(blocks)/2], checkpoint
		case 3, 4, 5:
			follower.Rewrite(func(b, c []byte) ([]byte, []byte) {
				blocks, checkpoint = bytes.Clone(b), c
				return b, c
			})
		}
		return blocks, checkpoint
	})
	if how == 6 {
		disk = m.disk // a graceful stop
	}
	m.recoverFrom(disk)
	if how > 2 && len(m.warned) > 0 {
		m.t.Fatalf("a sound checkpoint was not used: %v", m.warned)
	}
	if how > 2 && r.IntN(2) == 0 {
		return // with the blocks unread
	}
	err := m.compare()
	if how <= 2 && errors.Is(m.Err(), journal.ErrIndexLost) {
		_ = m.close()
		m.recoverFrom(disk)
		err = m.compare()
	}
	if err != nil {
		m.t.Fatalf("after a restart of kind %d: %v", how, err)
	}
}

// A followed log is a disk with another node's index.
type followed struct {
	*journaltest.Disk
	index *journaltest.Index
}

func (f followed) IndexFiles() journal.IndexFiles { return f.index }

func TestTheIndexAgreesWithAModelThroughPagingTimersAndRestarts(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &model{t: t, random: rand.New(rand.NewPCG(seed, 7)), memory: []int64{0, 40 << 10, 1 << 20}[seed%3], now: 1e12}
				for n := range m.queues {
					m.queues[n] = map[uint64]*modelled{}
				}
				m.recoverFrom(new(journaltest.Disk))
				defer func() { _ = m.close() }()
				follower := new(journaltest.Index)
				for step := range 1500 {
					m.step()
					var err error
					switch {
					case step%250 == 249:
						m.restart(follower)
					case step%40 == 0:
						err = queue.Follow(followed{m.disk.Snapshot(), follower}, journaltest.Idle{}, new(journal.Budget), tiny)
					case step%170 == 0:
						err = m.compare()
					}
					if err != nil {
						t.Fatalf("step %d: %v", step, err)
					}
				}
				m.drain()
			})
		})
	}
}

// drain checks that all memory and disk come back once nothing is queued.
func (m *model) drain() {
	for n := range m.queues {
		m.q(n).Purge(true, func(*queue.Entry) bool { return true }, nil)
	}
	m.rest(time.Minute)
	blocks, checkpoint := m.disk.Index().Sizes()
	if used, live := m.budget.Memory.Used(), m.budget.Live(); used > 1000 || live > 100 || m.disk.Size() > tiny.Purge || cmp.Or(blocks, checkpoint) > 0 {
		m.t.Errorf("with nothing queued there are %d bytes in memory, %d live of %d in the journal, %d in the index and %d in its checkpoint",
			used, live, m.disk.Size(), blocks, checkpoint)
	}
}
