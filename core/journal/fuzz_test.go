package journal_test

import (
	"bytes"
	"maps"
	"reflect"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

// smallSizes let a few hundred bytes reach several pages, chunks and purges.
var smallSizes = journal.Sizes{Page: 256, Inline: 48, Chunk: 32, Purge: 1 << 20, Checkpoint: 1 << 20, Block: 2, Resident: 2}

// A store is a journal with its index.
type store struct {
	*journal.Journal
	mu     sync.Mutex
	budget journal.Budget
	index  *queue.Index
}

// openStore returns with the lock held, unless it fails.
func openStore(disk *journaltest.Disk) (*store, error) {
	s := new(store)
	s.budget.Memory.SetLimit(1 << 20)
	s.Journal = journal.New(disk, &s.mu, journaltest.Idle{}, &s.budget, smallSizes)
	s.index = queue.NewIndex(s.Journal)
	if err := s.Open(s.index); err != nil {
		_ = s.Close()
		return nil, err
	}
	s.mu.Lock()
	return s, nil
}

func (s *store) unlockAndClose(t testing.TB) {
	s.mu.Unlock()
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}

// A storedMessage is an entry, less its Ref, with its bytes.
type storedMessage struct {
	journal.Entry
	data string
}

// messages reads back every message, and checks what each queue has counted.
func (s *store) messages(t *testing.T) map[uint64][]storedMessage {
	all := map[uint64][]storedMessage{}
	for id, q := range s.index.All() {
		var size int64
		var keys []journal.Key
		for e := range q.After(queue.Start) {
			keys = append(keys, e.Key())
		}
		for _, key := range keys {
			var data []byte
			for err := error(nil); data == nil; { // nil says that the message has been copied forward
				data, err = s.Fetch(q.Find(key).Ref)
				if err != nil {
					t.Fatalf("message %d of queue %d: %v", key.ID, id, err)
				}
			}
			e := q.Find(key)
			if e.ID > s.LastID() {
				t.Fatalf("the id %d is in use, and would be given out again after %d", e.ID, s.LastID())
			}
			m := storedMessage{e.Entry, string(data)}
			m.Ref = journal.Ref{}
			all[id], size = append(all[id], m), size+int64(e.BodySize)
			q.Set(e, queue.Ready)
		}
		if count, bytes := q.Total(); count != len(all[id]) || bytes != size {
			t.Fatalf("queue %d counts %d messages of %d bytes, and has %d of %d", id, count, bytes, len(all[id]), size)
		}
	}
	return all
}

// everyOperation returns a log with each kind of record and operation, before and after a purge.
func everyOperation(f *testing.F) (whole, purged *journaltest.Disk) {
	disk := new(journaltest.Disk)
	s, err := openStore(disk)
	if err != nil {
		f.Fatal(err)
	}
	put := func(size int, queues ...uint64) *journal.Entry {
		var places []journal.Place
		for _, id := range queues {
			places = append(places, journal.Place{Queue: id, Entry: journal.Entry{ID: s.NextID(), BodySize: uint32(size), Priority: uint8(size % 3), Group: uint64(size % 2)}})
		}
		s.Put(&journal.Content{Body: bytes.Repeat([]byte{'m'}, size)}, places)
		for _, place := range places {
			s.index.Put(place.Queue, &place.Entry)
		}
		return s.index.Find(queues[0], places[0].Entry.Key())
	}
	s.Set("table", "kept", "value")
	s.Set("table", "gone", "value")
	put(5, 1, 2)
	put(70, 1)
	linked := journal.Place{Queue: 3, Entry: journal.Entry{ID: s.NextID(), BodySize: 9}}
	s.Link(1, put(9, 1), &linked)
	s.index.Put(3, &linked.Entry)
	s.Begin() // a group that spans records
	put(60, 2)
	s.Unset("table", "gone")
	s.End()
	updated := put(7, 1)
	updated.Failures++
	s.Update(1, updated)
	removed := put(4, 1)
	s.Remove(1, removed)
	s.index.Remove(1, removed.Key())
	keep := []journal.Key{put(3, 2).Key()}
	s.Clear(2, keep)
	s.index.Clear(2, keep)
	if err := s.Wait(s.Tail()); err != nil {
		f.Fatal(err)
	}
	whole = disk.Snapshot()
	if err := s.Erase(f.Context()); err != nil {
		f.Fatal(err)
	}
	s.unlockAndClose(f)
	return whole, disk
}

// Whatever the records, a journal either refuses to open, or has messages that can all
// be read, and that are the same after they have been copied forward and replayed again.
func FuzzReplay(f *testing.F) {
	whole, purged := everyOperation(f)
	for _, disk := range []*journaltest.Disk{whole, purged} {
		first, _, _ := disk.Bounds()
		s, err := openStore(journaltest.FromBytes(first, disk.Bytes()))
		if err != nil {
			f.Fatalf("a sound journal does not open: %v", err)
		}
		s.unlockAndClose(f)
		f.Add(uint8(first-1), disk.Bytes())
	}
	// A place is a queue, an id, a priority, flags, a size, four numbers and a group.
	const header, put, update, body = "\x01\x00", "\x01\x01", "\x04", "\x01m"
	const place = "\x01\x05\x00\x00\x01\x00\x00\x00\x00\x00"
	for _, damaged := range []string{
		put + place + body,                      // an id that was never reserved
		put + "\x01\x00\xff" + place[3:] + body, // the id 0
		put + "\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01" + place[2:] + body, // the highest id
		put + place[:3] + "\x01" + place[4:] + body,                             // a transient entry
		put + place + body + update + place[:4] + "\x09" + place[5:],            // an update to another size
		"\x07\x07journal\x08id-limit\x1418446744073709551615",                   // no ids left
	} {
		f.Add(uint8(0), []byte(header+damaged))
	}
	f.Fuzz(func(t *testing.T, purged uint8, data []byte) {
		journaltest.LimitAllocation(t, 8<<20+2000*len(data))
		disk := journaltest.FromBytes(uint64(purged)+1, data)
		s, err := openStore(disk)
		if err != nil {
			return
		}
		messages, table := s.messages(t), maps.Collect(s.All("table"))
		lastID := s.LastID()
		id := s.NextID()
		if id <= lastID {
			t.Fatalf("the id after %d is %d", lastID, id)
		}
		if err := s.Erase(t.Context()); err != nil {
			t.Fatal(err)
		}
		s.unlockAndClose(t)

		s, err = openStore(disk)
		if err != nil {
			t.Fatalf("the journal does not open a second time: %v", err)
		}
		defer s.unlockAndClose(t)
		if again := s.messages(t); !reflect.DeepEqual(again, messages) || !maps.Equal(table, maps.Collect(s.All("table"))) {
			t.Errorf("the second replay gives %v, and the first gave %v", again, messages)
		}
		if again := s.NextID(); again <= id {
			t.Errorf("the id %d is followed by %d after a restart", id, again)
		}
	})
}
