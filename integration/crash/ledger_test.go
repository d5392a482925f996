package crash

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
)

// A ledger knows what clients were told about one queue, which has one producer
// and one consumer, and so what the hub may and must deliver. Messages are
// numbered from 0, and a number is sent only once.
type ledger struct {
	seed uint64

	mu      sync.Mutex
	entries []entry
	newest  int // one past the highest number ever delivered
	cursor  int // one past the number last delivered to this subscription
	sends   [][]int
	acks    []ackTransaction
}

type entry struct {
	confirmed  bool
	deliveries int
	ackSent    bool // since the last delivery
	settled    bool // the hub confirmed the acknowledgement
}

// An ackTransaction notes how often each of its messages had been delivered.
type ackTransaction struct{ numbers, deliveries []int }

// body is mostly a few KiB, and now and then several MiB.
func (l *ledger) body(number int) []byte {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], l.seed)
	binary.BigEndian.PutUint64(key[8:], uint64(number))
	source := rand.NewChaCha8(key)
	random := rand.New(source)
	size := 8 + random.IntN(8<<10)
	if random.IntN(300) == 0 {
		size = 1<<20 + random.IntN(5<<20)
	}
	pattern := make([]byte, 251) // a prime, so that a chunk in the wrong place shows
	_, _ = source.Read(pattern)
	body := bytes.Repeat(pattern, size/len(pattern)+1)[:size]
	binary.BigEndian.PutUint64(body, uint64(number))
	return body
}

// issue numbers the next count messages.
func (l *ledger) issue(count int, transaction bool) []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = len(l.entries)
		l.entries = append(l.entries, entry{})
	}
	if transaction {
		l.sends = append(l.sends, numbers)
	}
	return numbers
}

func (l *ledger) confirmed(number int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[number].confirmed = true
}

// backlog counts the confirmed messages that have yet to be delivered.
func (l *ledger) backlog() (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries[l.newest:] {
		if e.confirmed {
			count++
		}
	}
	return count
}

func (l *ledger) subscribed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cursor = 0
}

// errBroken marks a broken promise, as opposed to a lost connection.
var errBroken = errors.New("broken promise")

func broken(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errBroken, fmt.Sprintf(format, args...))
}

func (l *ledger) delivered(d delivery) (int, error) {
	if len(d.body) < 8 {
		return 0, broken("a body of %d bytes was never sent", len(d.body))
	}
	number := int(binary.BigEndian.Uint64(d.body))
	intact := bytes.Equal(d.body, l.body(number))
	l.mu.Lock()
	defer l.mu.Unlock()
	if !intact || number < 0 || number >= len(l.entries) {
		return 0, broken("message %d is damaged: %d bytes, sent as %d", number, len(d.body), len(l.body(number)))
	}
	e := &l.entries[number]
	switch {
	case e.settled:
		return 0, broken("message %d came back after its acknowledgement was confirmed", number)
	case number < l.cursor:
		return 0, broken("message %d came after message %d", number, l.cursor-1)
	case e.deliveries == 0 && number < l.newest:
		return 0, broken("message %d first came after message %d", number, l.newest-1)
	case e.deliveries > 0 && !d.redelivered:
		return 0, broken("message %d came again without the redelivered flag", number)
	}
	e.deliveries++
	e.ackSent = false
	l.cursor, l.newest = number+1, max(l.newest, number+1)
	return number, nil
}

func (l *ledger) acknowledging(numbers []int, transaction bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var deliveries []int
	for _, number := range numbers {
		l.entries[number].ackSent = true
		deliveries = append(deliveries, l.entries[number].deliveries)
	}
	if transaction {
		l.acks = append(l.acks, ackTransaction{numbers, deliveries})
	}
}

func (l *ledger) settled(numbers []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, number := range numbers {
		l.entries[number].settled = true
	}
}

// audit finds what shows only once the queue has been drained.
func (l *ledger) audit() error {
	for number, e := range l.entries {
		if (e.confirmed || e.deliveries > 0) && !e.ackSent {
			return broken("message %d is lost (%+v)", number, e)
		}
	}
	for _, numbers := range l.sends {
		if !allOrNone(len(numbers), func(i int) bool { return l.entries[numbers[i]].deliveries > 0 }) {
			return broken("part of the transaction that sent %v took effect", numbers)
		}
	}
	for _, tx := range l.acks {
		if !allOrNone(len(tx.numbers), func(i int) bool { return l.entries[tx.numbers[i]].deliveries > tx.deliveries[i] }) {
			return broken("part of the transaction that acknowledged %v took effect", tx.numbers)
		}
	}
	return nil
}

func allOrNone(count int, holds func(int) bool) bool {
	outcomes := make([]bool, count)
	for i := range outcomes {
		outcomes[i] = holds(i)
	}
	return len(slices.Compact(outcomes)) == 1
}
