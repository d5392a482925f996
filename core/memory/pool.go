package memory

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Free is what anyone may hold without asking, so that large messages never keep out ordinary ones.
	Free = 256 << 10

	// The next overdraft is given once the newest has lasted firstPatience, doubled for each older one.
	firstPatience, lastPatience = time.Second, time.Minute
	// maxOverdrafts bounds those of claims that can be nudged.
	maxOverdrafts = 8
)

// A Pool makes the holders of one kind take turns at a part of a budget's limit. Claims are
// granted in the order in which they began. It counts nothing in the budget; a Meter does that.
//
// When the pool is full, the first in line is given an overdraft: it may take all that it needs,
// until it holds nothing again. So a message larger than the pool passes, and holders that all
// need more cannot deadlock. A holder may stall, and then its overdraft does not end; so after a
// while the next is given one too.
type Pool struct {
	budget *Budget
	parts  int64

	contended atomic.Bool

	mu        sync.Mutex
	held      int64
	tickets   uint64
	waiting   []*Claim // by ticket
	overdrawn []*Claim // the oldest first
	nudged    time.Time
	timer     *time.Timer // runs only while some wait
}

// Pool returns a pool of the limit divided by parts.
func (b *Budget) Pool(parts int64) *Pool { return &Pool{budget: b, parts: parts} }

// Contended reports whether any claim waits. Memory that is only kept for later should then go back.
func (p *Pool) Contended() bool { return p.contended.Load() }

// A Claim is one holder's part of a pool. It is safe for concurrent use.
type Claim struct {
	pool    *Pool
	granted func()
	nudge   func()
	size    atomic.Int64 // changed under the pool's lock

	wanted    int64 // while it waits
	ticket    uint64
	overdrawn time.Time // since when, or zero
}

// Claim returns a claim to nothing. granted is called when a Request that had to wait is
// granted. It runs under the pool's lock, and must not block. Release the claim in the end.
func (p *Pool) Claim(granted func()) *Claim { return &Claim{pool: p, granted: granted} }

// Has reports whether the holder may have size bytes as things stand.
func (c *Claim) Has(size int64) bool { return size <= Free || size <= c.size.Load() }

// Try grows the claim to size if the pool has room and nobody waits.
func (c *Claim) Try(size int64) bool {
	p := c.pool
	if c.Has(size) || p.Contended() {
		return c.Has(size)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) > 0 || !c.fits(size) {
		return false
	}
	c.takeTicket()
	c.resize(size)
	return true
}

// Request grows the claim to size, or else puts it in line and returns false.
func (c *Claim) Request(size int64) bool {
	if c.Has(size) {
		return true
	}
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !c.overdrawn.IsZero() {
		c.resize(size)
		return true
	}
	if c.wanted == 0 {
		c.takeTicket()
		at, _ := slices.BinarySearchFunc(p.waiting, c.ticket, func(each *Claim, ticket uint64) int { return cmp.Compare(each.ticket, ticket) })
		p.waiting = slices.Insert(p.waiting, at, c)
	}
	c.wanted = max(c.wanted, size)
	p.grant(c)
	return c.wanted == 0
}

// Shrink gives back what the claim has beyond size. One that waits keeps its place.
func (c *Claim) Shrink(size int64) {
	if size <= Free {
		size = 0
	}
	if size >= c.size.Load() {
		return
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.shrink(size)
}

// Withdraw takes the claim out of the line.
func (c *Claim) Withdraw() {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.wanted > 0 {
		c.wanted, p.waiting = 0, without(p.waiting, c)
		c.shrink(c.size.Load())
	}
}

// Release gives all back, and takes the claim out of the line.
func (c *Claim) Release() {
	c.Withdraw()
	c.Shrink(0)
}

func (c *Claim) shrink(size int64) {
	p := c.pool
	c.resize(min(size, c.size.Load()))
	// A holder whose messages overlap never has nothing, and must not keep its overdraft for that.
	if !c.overdrawn.IsZero() && (size == 0 || time.Since(c.overdrawn) >= lastPatience) {
		c.overdrawn, c.ticket, p.overdrawn = time.Time{}, 0, without(p.overdrawn, c)
	}
	if size == 0 && c.wanted == 0 {
		c.ticket = 0
	}
	p.grant(nil)
}

func without(claims []*Claim, c *Claim) []*Claim {
	return slices.DeleteFunc(claims, func(each *Claim) bool { return each == c })
}

func (c *Claim) takeTicket() {
	if c.ticket == 0 {
		c.pool.tickets++
		c.ticket = c.pool.tickets
	}
}

func (c *Claim) fits(size int64) bool {
	p := c.pool
	return p.held+size-c.size.Load() <= p.budget.Limit()/p.parts
}

func (c *Claim) resize(size int64) { c.pool.held += size - c.size.Swap(size) }

// grant serves the line as far as it can. asking, which may be nil, learns the outcome from its own call.
func (p *Pool) grant(asking *Claim) {
	if p.timer != nil {
		p.timer.Stop()
	}
	for len(p.waiting) > 0 {
		c := p.waiting[0]
		if !c.fits(c.wanted) {
			wait := p.untilOverdraft(c)
			if wait > 0 {
				p.timer = time.AfterFunc(wait, p.review)
				break
			}
			c.overdrawn, p.overdrawn = time.Now(), append(p.overdrawn, c)
		}
		c.resize(c.wanted)
		c.wanted, p.waiting[0], p.waiting = 0, nil, p.waiting[1:]
		if c != asking {
			c.granted()
		}
	}
	p.contended.Store(len(p.waiting) > 0)
}

func (p *Pool) review() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant(nil)
}

// untilOverdraft returns how long it is until c may have an overdraft, or until that is worth asking again.
// If there are too many already, it nudges their holders.
func (p *Pool) untilOverdraft(c *Claim) time.Duration {
	n := len(p.overdrawn)
	if n == 0 {
		return 0
	}
	patience := min(firstPatience<<min(n-1, maxOverdrafts), lastPatience)
	if wait := patience - time.Since(p.overdrawn[n-1].overdrawn); wait > 0 || c.nudge == nil {
		return wait
	}
	bounded := slices.DeleteFunc(slices.Clone(p.overdrawn), func(each *Claim) bool { return each.nudge == nil })
	if len(bounded) < maxOverdrafts {
		return 0
	}
	if time.Since(p.nudged) >= lastPatience {
		p.nudged = time.Now()
		for _, each := range bounded {
			each.nudge()
		}
	}
	return lastPatience - time.Since(p.nudged)
}
