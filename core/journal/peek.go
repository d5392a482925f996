package journal

import (
	"iter"
	"slices"
)

// A Peek reads messages past the cache, which a long scan would otherwise take from the
// consumers. It holds what it has last read. The zero value is ready for use.
type Peek struct {
	window int
	pages  map[uint64]buffer
	parts  map[Ref][]byte
}

// Peek returns a message's encoding if that is in the cache or in p, or else nil.
func (j *Journal) Peek(p *Peek, ref Ref) []byte {
	if _, data := j.page(ref.Page).find(ref); data != nil {
		return data
	}
	return p.message(ref)
}

func (p *Peek) message(ref Ref) []byte {
	if whole, found := p.pages[ref.Page]; found {
		return whole.message(ref)
	}
	return p.parts[ref]
}

// LoadPeek lets go of the lock to read into p the first message that next yields, and some that follow: more
// with each call. It is no error if they have gone meanwhile.
func (j *Journal) LoadPeek(p *Peek, next iter.Seq[Ref]) error {
	if err := j.readError(); err != nil {
		return err
	}
	*p = Peek{window: max(min(4*p.window, j.sizes.Page), j.sizes.Page/32), pages: map[uint64]buffer{}, parts: map[Ref][]byte{}}
	cached := func(on *page, ref Ref) bool {
		_, data := on.find(ref)
		return data != nil
	}
	for _, r := range j.readUnlocking(j.planReads(next, p.window, cached)) {
		if r.whole {
			p.pages[r.page.id] = buffer{data: r.data, start: r.from.purged}
			continue
		}
		at := 0
		for _, ref := range r.refs {
			p.parts[ref] = cut(r.data, at, ref)
			at += ref.Size()
		}
	}
	return j.readError()
}

// Fetch is Bytes, but lets go of the lock to read a message that is not in memory. It may return
// nil if the message was removed or copied forward meanwhile.
func (j *Journal) Fetch(ref Ref) ([]byte, error) {
	if data := j.Bytes(ref); data != nil {
		return data, nil
	}
	for on := j.page(ref.Page); on.expects(ref) && on.all.refs > 0; {
		if _, data := on.find(ref); data != nil {
			return data, nil
		}
		if err := j.awaitProgressUnlocking(); err != nil {
			return nil, err
		}
	}
	var p Peek
	err := j.LoadPeek(&p, slices.Values([]Ref{ref}))
	if j.page(ref.Page) == nil {
		return nil, err
	}
	return j.Peek(&p, ref), err
}
