package cluster

import (
	"fmt"
	"sync"
	"time"
)

// An id names a message: its sender, and its place among that sender's messages.
// No message is sent twice.
type id struct{ sender, number int }

func (i id) String() string { return fmt.Sprintf("message %d of sender %d", i.number, i.sender) }

// A moment orders what clients saw. Zero is never.
type moment uint32

type violationKind string

const (
	lost        violationKind = "lost"
	invented    violationKind = "invented"
	reordered   violationKind = "reordered"
	repeated    violationKind = "repeated"
	resurrected violationKind = "resurrected"
	torn        violationKind = "torn"
	minority    violationKind = "confirmed by a minority"
)

type violation struct {
	kind   violationKind
	detail string
}

// A history is told what every client does and sees, and notes each thing that a
// correct cluster could not have shown them. A request without an answer may have
// taken effect or not, and may do so late: a frozen node still holds it.
type history struct {
	mu         sync.Mutex
	now        moment
	senders    []*senderHistory
	cutOffAt   map[string]moment // by node, while it has no majority
	violations []violation
	totals     totals
}

type totals struct{ sent, confirmed, delivered, redelivered, acknowledged int }

type senderHistory struct {
	queue    string
	messages []fate
}

// A fate is all that is known of one message.
type fate struct {
	connection *connection
	sent       moment // shared by the messages of a transaction
	settled    moment // when an acknowledgement was confirmed
	settledBy  *connection

	confirmed, delivered, deliveredAsNew, acknowledged bool
}

// A connection is one client's stay on one node.
type connection struct {
	node, queue string
	opened      moment
	// shared marks a consumer beside which others take from the queue. What one of
	// them leaves comes back out of turn, so it cannot judge the order.
	shared bool
	latest map[int]int // by sender, the highest number delivered here
}

func newHistory() *history { return &history{cutOffAt: map[string]moment{}} }

func (h *history) tick() moment {
	h.now++
	return h.now
}

func (h *history) note(kind violationKind, format string, args ...any) {
	h.violations = append(h.violations, violation{kind, time.Now().Format("15:04:05.000 ") + fmt.Sprintf(format, args...)})
}

func (h *history) fate(m id) *fate { return &h.senders[m.sender].messages[m.number] }

func (h *history) newSender(queue string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.senders = append(h.senders, &senderHistory{queue: queue})
	return len(h.senders) - 1
}

// connecting comes before the dial.
func (h *history) connecting(node, queue string) *connection {
	h.mu.Lock()
	defer h.mu.Unlock()
	return &connection{node: node, queue: queue, opened: h.tick(), latest: map[int]int{}}
}

// sending comes before the write, and names the sender's next count messages.
func (h *history) sending(c *connection, sender, count int, transaction bool) []id {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, ids := h.senders[sender], make([]id, count)
	for i := range ids {
		if i == 0 || !transaction {
			h.tick()
		}
		ids[i] = id{sender, len(s.messages)}
		s.messages = append(s.messages, fate{connection: c, sent: h.now})
	}
	h.totals.sent += count
	return ids
}

func (h *history) confirmed(m id) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.fate(m)
	f.confirmed = true
	h.totals.confirmed++
	if since, cutOff := h.cutOffAt[f.connection.node]; cutOff && f.sent > since {
		h.note(minority, "node %s confirmed %v, which was sent after it lost its majority", f.connection.node, m)
	}
}

// delivered reports whether the message is one that was sent to that queue.
func (h *history) delivered(c *connection, m id, intact, redelivered bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !intact || m.sender < 0 || m.sender >= len(h.senders) || m.number < 0 ||
		m.number >= len(h.senders[m.sender].messages) || h.senders[m.sender].queue != c.queue {
		h.note(invented, "node %s delivered from %s a %v that was not sent there with that body", c.node, c.queue, m)
		return false
	}
	f := h.fate(m)
	latest, seen := c.latest[m.sender]
	switch {
	// A delivery on another, older connection may have been on its way all the while.
	case f.settled != 0 && (f.settled < c.opened || f.settledBy == c):
		h.note(resurrected, "node %s delivered %v after node %s had confirmed its acknowledgement", c.node, m, f.settledBy.node)
	case f.deliveredAsNew && !redelivered, seen && m.number == latest:
		h.note(repeated, "node %s delivered %v as if there were two of it", c.node, m)
	}
	if !seen || m.number > latest {
		c.latest[m.sender] = m.number
	} else if m.number < latest && !c.shared && (f.confirmed || f.connection == h.fate(id{m.sender, latest}).connection) {
		h.note(reordered, "node %s delivered %v after number %d", c.node, m, latest)
	}
	f.delivered, f.deliveredAsNew = true, f.deliveredAsNew || !redelivered
	h.totals.delivered++
	if redelivered {
		h.totals.redelivered++
	}
	return true
}

// acknowledging comes before the write. From then on the message may be gone.
func (h *history) acknowledging(ids []id) moment {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range ids {
		h.fate(m).acknowledged = true
	}
	return h.tick()
}

// settled says that the acknowledgements begun at that moment were confirmed.
func (h *history) settled(c *connection, ids []id, begun moment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if since, cutOff := h.cutOffAt[c.node]; cutOff && begun > since {
		h.note(minority, "node %s confirmed the acknowledgement of %v, which was made after it lost its majority", c.node, ids[0])
	}
	for _, m := range ids {
		f := h.fate(m)
		if f.settled != 0 && f.settled > c.opened && f.settledBy != c { // delivered has noted the other cases
			h.note(resurrected, "nodes %s and %s both confirmed an acknowledgement of %v", f.settledBy.node, c.node, m)
		}
		f.settled, f.settledBy = h.tick(), c
	}
	h.totals.acknowledged += len(ids)
}

// cutOff comes after the node has lost its majority, and healing before any node can regain one.
func (h *history) cutOff(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cutOffAt[node] = h.tick()
}

func (h *history) healing() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.cutOffAt)
}

// owed lists what a queue must still hold, as the violations that it would be if it did not.
func (h *history) owed(queue string) (missing []violation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for sender, s := range h.senders {
		if s.queue != queue {
			continue
		}
		for first, end := 0, 0; first < len(s.messages); first = end {
			stored := false
			for ; end < len(s.messages) && s.messages[end].sent == s.messages[first].sent; end++ {
				stored = stored || s.messages[end].delivered
			}
			for number := first; number < end; number++ {
				switch f, m := s.messages[number], (id{sender, number}); {
				case f.acknowledged:
				case f.confirmed:
					missing = append(missing, violation{lost, fmt.Sprintf("node %s confirmed %v to %s", f.connection.node, m, queue)})
				case f.delivered:
					missing = append(missing, violation{lost, fmt.Sprintf("%v was delivered from %s, and never acknowledged", m, queue)})
				case stored:
					missing = append(missing, violation{torn, fmt.Sprintf("%v to %s is missing from a transaction that took effect", m, queue)})
				}
			}
		}
	}
	return missing
}

// drained says that the queue has given all that it has.
func (h *history) drained(queue string) {
	missing := h.owed(queue)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.violations = append(h.violations, missing...)
}

func (h *history) verdict() ([]violation, totals) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.violations, h.totals
}
