package main

import (
	"bytes"
	"sync"
	"time"
)

// A body is producer (2 bytes), sequence (4), the time when it is due (8), filler, and the sequence's last byte.
const (
	stampSize    = 14
	smallestBody = 16
)

func newBody() []byte {
	body := make([]byte, *size)
	for i := range body {
		body[i] = byte(i*131 + i>>8)
	}
	return body
}

func stamp(body []byte, producer, seq int) {
	be.PutUint16(body, uint16(producer))
	be.PutUint32(body[2:], uint32(seq))
	be.PutUint64(body[6:], uint64(time.Now().Add(holdOf(ordinal(producer, seq))).UnixNano()))
	body[len(body)-1] = byte(seq)
}

// ordinal numbers the messages of all producers.
func ordinal(producer, seq int) int { return producer + seq**producers }

// route returns the number of the binding, or else of the queue, that a message is sent to.
func route(producer, seq int) int {
	n := ordinal(producer, seq)
	if *bindings > 0 {
		return n % *bindings
	}
	return n % *queues
}

// A ledger records deliveries.
type ledger struct {
	sync.Mutex
	report
	model     []byte
	expected  int
	seen      []bool // by copy, producer and sequence
	last      []int  // by queue, producer and priority; nil if messages may overtake each other
	latencies []time.Duration
	first     chan struct{} // closed at the first delivery
}

func newLedger() *ledger {
	l := &ledger{model: newBody(), expected: *count * *producers, first: make(chan struct{})}
	if *topic {
		l.expected *= *consumers
	}
	l.seen = make([]bool, l.expected)
	if *only >= 0 {
		l.expected = (l.expected - *only + *queues - 1) / *queues
	}
	if *consumers <= *queues && *subscriptions == 1 && *jitter == 0 && !*together {
		l.last = make([]int, *queues**producers*max(*priorities, 1))
	}
	return l
}

// record reports whether more is to come.
func (l *ledger) record(consumer int, body []byte) bool {
	end := *size - 1
	intact := len(body) == *size && bytes.Equal(body[stampSize:end], l.model[stampSize:end])
	l.Lock()
	defer l.Unlock()
	if !intact {
		l.Corrupt++
		return false
	}
	producer, seq := int(be.Uint16(body)), int(be.Uint32(body[2:]))
	from, at := route(producer, seq)%*queues, producer**count+seq
	if *topic {
		from, at = consumer, at+consumer**producers**count
	}
	switch {
	case producer >= *producers || seq >= *count || body[end] != byte(seq):
		l.Corrupt++
		return false
	case l.seen[at]:
		l.Duplicated++
		return true
	case l.last != nil:
		last := &l.last[(from**producers+producer)*max(*priorities, 1)+priorityOf(ordinal(producer, seq))]
		if seq < *last {
			l.Reordered++
		}
		*last = seq
	}
	l.seen[at] = true
	if (*mode == "flow" || holdsBack()) && seq%8 == 0 {
		l.latencies = append(l.latencies, time.Since(time.Unix(0, int64(be.Uint64(body[6:])))))
	}
	l.Received++
	if l.Received == 1 {
		close(l.first)
	}
	return l.Received < l.expected
}
