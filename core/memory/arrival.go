package memory

import (
	"context"
	"io"
	"sync"

	"github.com/sluicemq/sluice/core/refusal"
)

// minProgress is how much must arrive between two nudges, which are a minute apart.
const minProgress = 64 << 10

// ErrStalled ends a sender that keeps others waiting, once too many do.
var ErrStalled = refusal.New(refusal.Unavailable,
	"a large message or transaction has made almost no progress for a minute, while other senders waited for its memory; see limits.memory")

// An Arrival is one sender's memory for what is not stored yet: messages on their way
// in, and open transactions. They have one claim, so the sender cannot wait for itself.
// It is safe for concurrent use, but calls of Hold must not overlap, nor those of Read.
type Arrival struct {
	claim   *Claim
	granted chan struct{}

	mu                     sync.Mutex
	meter                  Meter
	messages, transactions int64
	handedOver             int64 // the part of those that something else counts
	asking                 bool

	// readMu is taken under the pool's lock, which is taken under mu.
	readMu           sync.Mutex
	interrupt        func()
	reading, stalled bool
	received         int
}

// Arrival returns an arrival that holds nothing. Release it in the end.
func (p *Pool) Arrival() *Arrival {
	a := &Arrival{meter: p.budget.Meter(), granted: make(chan struct{}, 1)}
	a.claim = p.Claim(func() {
		select {
		case a.granted <- struct{}{}:
		default:
		}
	})
	return a
}

// RoomFor returns the size for a buffer that has to take needed bytes. announced is the size of
// the whole, or 0 if that is not known. It is believed only once a good part of Free has come.
func RoomFor(needed, announced int) int {
	if announced >= needed && 2*needed > min(Free, announced) {
		return announced
	}
	return 2 * needed
}

// Contended reports whether any sender waits.
func (a *Arrival) Contended() bool { return a.claim.pool.Contended() }

// Try is Hold if that need not wait. Otherwise it returns false, and Hold must follow.
func (a *Arrival) Try(size int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	granted := a.claim.Request(int64(size) + a.transactions)
	if !granted {
		a.asking = true
		return false
	}
	a.stopAsking()
	a.setMessages(size)
	return true
}

func (a *Arrival) stopAsking() {
	if a.asking {
		a.asking = false
		a.claim.Withdraw()
	}
}

// Hold waits until the sender may have size bytes of messages, beside its transactions.
func (a *Arrival) Hold(ctx context.Context, size int) error {
	for granted := a.Try(size); !granted; granted = a.Try(size) {
		select {
		case <-a.granted:
		case <-ctx.Done():
			a.mu.Lock()
			defer a.mu.Unlock()
			a.stopAsking()
			a.update()
			return ctx.Err()
		}
	}
	return nil
}

// Set is Hold for less than before, or for memory that is taken already. It never waits.
func (a *Arrival) Set(size int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.setMessages(size)
}

func (a *Arrival) setMessages(size int) {
	a.messages, a.handedOver = int64(size), 0
	a.update()
}

// AddTransactions counts a change in what the sender's open transactions hold. The next Hold waits for any more.
func (a *Arrival) AddTransactions(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.transactions += bytes
	a.update()
}

// HandOver says that size of the bytes are counted elsewhere, until the next Hold or Set. The claim to them stays.
func (a *Arrival) HandOver(size int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handedOver += int64(size)
	a.update()
}

func (a *Arrival) update() {
	a.meter.Set(max(a.messages+a.transactions-a.handedOver, 0))
	if !a.asking {
		a.claim.Shrink(a.messages + a.transactions)
	}
}

// Release gives back the memory for messages.
func (a *Arrival) Release() { a.Set(0) }

// EndIfStalled lets the pool end a sender that has stalled with an overdraft. interrupt must make
// the Read that is under way return, without blocking. Call it before the first Hold.
func (a *Arrival) EndIfStalled(interrupt func()) { a.interrupt, a.claim.nudge = interrupt, a.nudge }

// nudge spares a sender that is not being read from, since it then waits for the hub.
func (a *Arrival) nudge() {
	a.readMu.Lock()
	defer a.readMu.Unlock()
	if a.reading && a.received < minProgress {
		a.stalled = true
		a.interrupt()
	}
	a.received = 0
}

// Read reads from the sender, and notes its progress. It fails with ErrStalled once the pool has ended it.
func (a *Arrival) Read(from io.Reader, p []byte) (int, error) {
	a.noteRead(true, 0)
	n, err := from.Read(p)
	stalled := a.noteRead(false, n)
	if stalled {
		return 0, ErrStalled
	}
	return n, err
}

func (a *Arrival) noteRead(reading bool, received int) (stalled bool) {
	a.readMu.Lock()
	defer a.readMu.Unlock()
	a.reading, a.received = reading, min(a.received+received, minProgress)
	return a.stalled
}
