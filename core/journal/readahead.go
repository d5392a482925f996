package journal

import "iter"

// A ReadAhead follows one reader's way through its messages, such as a queue's on behalf of its consumers.
// Its window starts small and doubles, so that what is read stays in proportion to what is taken.
// The zero value is ready for use.
type ReadAhead struct {
	window  int
	trigger Ref    // the first message of the latest window; reaching it starts the next
	tick    uint32 // when that window was begun, plus one
}

// Read is Bytes for a reader that will next want what next yields, beginning with ref. It reads those ahead
// into the cache. If it returns nil, Owner.Loaded follows.
func (j *Journal) Read(ahead *ReadAhead, ref Ref, next iter.Seq[Ref]) []byte {
	data := j.Bytes(ref)
	if data != nil && ref != ahead.trigger || data == nil && j.page(ref.Page).expects(ref) || j.readError() != nil {
		return data
	}
	ahead.trigger = Ref{}
	reads := j.planReads(next, j.widen(ahead), (*page).expects)
	if len(reads) == 0 {
		return data
	}
	ahead.trigger = reads[0].leading
	for _, r := range reads {
		r.announce()
	}
	j.workers.Go(func() { j.load(reads) })
	return data
}

// expects reports whether a message is in memory or on its way there.
func (p *page) expects(ref Ref) bool {
	_, isPart := p.parts[ref.at]
	return isPart || p.loading || p.buffer != nil && int(ref.at) >= p.buffer.start
}

// widen returns the size of a reader's next window. The readers of the last two seconds share the cache.
func (j *Journal) widen(ahead *ReadAhead) int {
	if now := j.ticks + 1; ahead.tick != now {
		if now-ahead.tick > 2 {
			ahead.window = 0
		}
		ahead.tick = now
		j.readers++
	}
	most := min(j.sizes.Page, int(j.readBackLimit())/(3*j.recentReaders()))
	ahead.window = max(min(2*ahead.window, most), j.sizes.Page/128)
	return ahead.window
}

func (j *Journal) recentReaders() int { return max(j.readers, j.earlierReaders, 1) }

func (r *pageRead) announce() {
	p := r.page
	if r.whole {
		p.loading = true
		return
	}
	if p.parts == nil {
		p.parts = make(map[uint32]part, len(r.refs))
	}
	for _, ref := range r.refs {
		p.parts[ref.at] = part{}
	}
}

func (j *Journal) load(reads []*pageRead) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.readUnlocking(reads)
	for _, r := range reads {
		j.cacheRead(r)
	}
	j.progress.Broadcast()
	j.owner.Loaded()
	j.evict()
}

// cacheRead puts the outcome of a read that was announced in the cache.
func (j *Journal) cacheRead(r *pageRead) {
	p := r.page
	if r.whole {
		p.loading = false
	}
	switch {
	case r.err != nil || p.all.refs == 0:
		for _, ref := range r.refs {
			if p.parts[ref.at].buffer == nil {
				delete(p.parts, ref.at)
			}
		}
	case r.whole:
		j.drop(p.buffer)
		p.buffer = j.keep(&j.readBack, &buffer{page: p, data: r.data, start: r.from.purged})
	default:
		b, at := j.keep(&j.readBack, &buffer{page: p, data: r.data, parts: r.refs, left: len(r.refs)}), 0
		for _, ref := range r.refs {
			p.parts[ref.at] = part{b, at}
			at += ref.Size()
		}
	}
}
