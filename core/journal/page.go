package journal

import (
	"bytes"
	"cmp"
	"container/list"
	"fmt"
)

// A Ref is where a message's bytes are. It means nothing after a restart.
type Ref struct {
	Page     uint32 // later pages have higher numbers
	at, size uint32
}

// Compare orders Refs so that those of one page, and of one message, come together.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Page, other.Page), cmp.Compare(r.at, other.at))
}

// A page is the unit of caching. It is one of three things: consecutive batches,
// whose buffer is both what is written to the log and what deliveries point
// into; one large message; or transient messages, which reach the log, as chunks
// that no operation names, only when memory runs short.
//
// Bytes are appended and never changed or recycled, so a slice of a page stays
// valid for as long as anyone holds it, and readers need no pin.
type page struct {
	id      uint32
	data    []byte // nil while paged out
	size    int
	records []span // where it is in the log; empty if nowhere
	refs    int    // entries
	live    int64  // what copying its entries and items forward would write, or more
	items   []*item
	cached  *list.Element

	staging, loading, readAhead, readBack bool
	wanted                                bool // worth keeping in memory once it is on disk
}

type span struct{ first, last uint64 }

func (p *page) add(c *Content) Ref {
	ref := Ref{p.id, uint32(len(p.data)), uint32(c.Size())}
	p.data = append(append(p.data, c.Head...), c.Body...)
	return ref
}

func (j *Journal) newPage(data []byte) *page {
	j.lastPage++
	p := &page{id: j.lastPage, size: len(data)}
	j.pages[p.id] = p
	if data != nil {
		j.cachePage(p, data)
	}
	return p
}

func (j *Journal) page(id uint32) *page {
	if j.recent == nil || j.recent.id != id {
		j.recent = j.pages[id]
	}
	return j.recent
}

func (j *Journal) transientPage(room int) *page {
	if p := j.transient; p != nil && len(p.data)+room > cap(p.data) {
		j.closeTransientPage()
	}
	if j.transient == nil {
		j.transient = j.newPage(makeUnzeroed(max(room, j.sizes.Inline)))
	}
	return j.transient
}

func (j *Journal) closeTransientPage() {
	if p := j.transient; p != nil {
		j.transient, p.size = nil, len(p.data)
		j.retire(p)
	}
}

func (j *Journal) retain(ref Ref) {
	p := j.page(ref.Page)
	p.refs++
	p.live += int64(ref.size) + placeSize
}

// Release says that an entry no longer needs its message.
func (j *Journal) Release(ref Ref) {
	p := j.page(ref.Page)
	p.live -= int64(ref.size) + placeSize
	p.refs--
	if p.refs == 0 {
		j.removePage(p)
	}
}

// retire is called once a page takes nothing more.
func (j *Journal) retire(p *page) {
	if p.refs == 0 {
		j.removePage(p)
	} else if data := p.data; len(data) < cap(data)/2 {
		j.uncachePage(p)
		j.cachePage(p, bytes.Clone(data))
	}
	if p.refs > 0 && len(p.records) > 0 {
		j.retired = append(j.retired, p)
	}
	j.evict()
	j.requestReclaim()
}

// Want says that a message which has just been put will soon be read. A page that
// nobody wants leaves memory as soon as it is on disk, however much room there is.
func (j *Journal) Want(ref Ref) { j.page(ref.Page).wanted = true }

// Leave says that a scan has gone past a message's page, so the page can leave the cache if it was read from disk.
func (j *Journal) Leave(ref Ref) {
	if p := j.pages[ref.Page]; p != nil && p.readBack {
		j.uncachePage(p)
	}
}

func (j *Journal) dropUnwanted() {
	for len(j.retired) > 0 {
		p := j.retired[0]
		if p.records[len(p.records)-1].last > j.written {
			return
		}
		j.retired[0], j.retired = nil, j.retired[1:]
		if !p.wanted {
			j.uncachePage(p)
		}
	}
}

func (j *Journal) removePage(p *page) {
	if p != j.active && p != j.transient && !j.replaying {
		j.uncachePage(p)
		delete(j.pages, p.id)
	}
}

func (j *Journal) cachePage(p *page, data []byte) {
	p.data, p.cached = data, j.cache.PushBack(p)
	j.cached += int64(cap(data))
	j.budget.memory.Add(int64(cap(data)))
}

func (j *Journal) uncachePage(p *page) {
	if p.cached != nil {
		j.cache.Remove(p.cached)
		j.cached -= int64(cap(p.data))
		j.budget.memory.Add(-int64(cap(p.data)))
		p.data, p.cached = nil, nil
	}
}

// evict drops the pages used longest ago while the hub is over its budget and
// this journal over its share. It always leaves enough to make progress with.
func (j *Journal) evict() {
	j.dropUnwanted()
	limit := j.budget.MemoryLimit.Load()
	excess := j.budget.Memory() - limit
	if excess <= 0 {
		return
	}
	excess = min(excess, j.cached-max(limit/max(j.budget.journals.Load(), 1), 4*int64(j.sizes.Page)))
	for next := j.cache.Front(); next != nil && excess > 0; {
		p := next.Value.(*page)
		next = next.Next()
		if p == j.active || p == j.transient || p.staging {
			continue
		}
		excess -= int64(cap(p.data))
		if len(p.records) == 0 {
			// Spilling changes the list, and may be unsafe in mid-operation.
			j.requestReclaim()
		} else if p.records[len(p.records)-1].last <= j.written {
			j.uncachePage(p)
		}
	}
}

// spillExcess sends the oldest transient pages to the log, so that evict can drop them.
func (j *Journal) spillExcess() {
	var chosen []*page
	excess := j.budget.Memory() - j.budget.MemoryLimit.Load()
	for next := j.cache.Front(); next != nil && excess > 0; next = next.Next() {
		if p := next.Value.(*page); p != j.active && p != j.transient && !p.staging {
			excess -= int64(cap(p.data))
			chosen = append(chosen, p)
		}
	}
	for _, p := range chosen {
		j.spill(p)
	}
	j.Flush()
}

// spill writes a page that is only in memory.
func (j *Journal) spill(p *page) {
	if len(p.records) > 0 {
		return
	}
	for at, data := 0, p.data; at < len(data); {
		at = j.writeChunk(p, data, at)
	}
}

// Bytes returns a message's encoding, which never changes. If that is paged
// out, Bytes returns nil and starts to read it; see Owner.Loaded.
func (j *Journal) Bytes(ref Ref) []byte {
	p := j.page(ref.Page)
	if p.data == nil {
		j.startLoading(p)
		return nil
	}
	j.cache.MoveToBack(p.cached)
	p.wanted = true
	if p.readAhead {
		p.readAhead = false
		if next := j.pages[p.id+1]; next != nil && next.data == nil && next.size <= j.sizes.Page {
			j.startLoading(next)
		}
	}
	return p.data[ref.at : ref.at+ref.size : ref.at+ref.size]
}

// Fetch is Bytes, but lets go of the lock to read what is paged out. It returns
// nil if the message was removed or copied forward meanwhile.
func (j *Journal) Fetch(ref Ref) ([]byte, error) {
	if data := j.Bytes(ref); data != nil {
		return data, nil
	}
	p := j.page(ref.Page)
	for p.loading {
		if err := j.awaitProgressUnlocking(); err != nil {
			return nil, err
		}
	}
	data := p.data
	if data == nil && p.refs > 0 {
		data = j.readPageUnlocking(p) // evicted before our turn came
	}
	if data == nil {
		return nil, j.readError()
	}
	return data[ref.at : ref.at+ref.size : ref.at+ref.size], nil
}

// readError is why no page can be read. A closing journal still writes, and so has
// no error yet; a reader that tried again would keep the lock from the committer.
func (j *Journal) readError() error {
	if j.closing {
		return ErrClosed
	}
	return j.err
}

func (j *Journal) startLoading(p *page) {
	if p.loading || p.refs == 0 || j.closing || j.err != nil {
		return
	}
	p.loading = true
	j.workers.Go(func() {
		j.loads <- struct{}{}
		defer func() { <-j.loads }()
		j.mu.Lock()
		defer j.mu.Unlock()
		if data := j.readPageUnlocking(p); data != nil && p.refs > 0 {
			j.cachePage(p, data)
			p.readAhead, p.readBack = true, true
		}
		p.loading = false
		j.progress.Broadcast()
		j.owner.Loaded()
		j.evict()
	})
}

// readPageUnlocking gets a page from the log, without the lock. It returns nil if the page
// has died, and so perhaps been purged, or if the journal has failed.
func (j *Journal) readPageUnlocking(p *page) []byte {
	if p.refs == 0 || j.closing {
		return nil
	}
	var data []byte
	var err error
	records, size := p.records, p.size
	j.withoutLock(func() {
		data = makeUnzeroed(size)
		for i := 0; i < len(records) && err == nil; i++ {
			err = j.log.Read(records[i].first, records[i].last, func(_ uint64, record []byte) error {
				if len(record) >= headerSize && record[1]&isChunk != 0 {
					_, _, record = parseChunk(record)
				}
				data = append(data, record...)
				return nil
			})
		}
	})
	if err == nil && len(data) != size {
		err = fmt.Errorf("found %d bytes where %d were written", len(data), size)
	}
	if err == nil {
		return data
	}
	if p.refs > 0 && !j.closing {
		j.fail(fmt.Errorf("reading back from record %d: %w", records[0].first, err))
	}
	return nil
}

// parseChunk returns a nil part if the record is malformed.
func parseChunk(record []byte) (blob, at uint64, part []byte) {
	r := reader{rest: record[headerSize:]}
	blob, at = r.number(), r.number()
	return blob, at, r.rest
}
