package broker

import (
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
)

// NoteDedupKeys remembers n de-duplication keys, without the cost of n messages.
func (s *Session) NoteDedupKeys(n int) {
	h := s.enter()
	defer s.leave()
	for key := range n {
		h.dedup.Note(strconv.Itoa(key), h.now, h.uptime)
	}
}

// RequestSpace asks the journal for space now, as a nearly full disk does.
func (s *Session) RequestSpace() {
	h := s.enter()
	defer s.leave()
	h.journal.RequestSpace()
}

// Tasks returns how many tasks a queue has waiting.
func (s *Session) Tasks(queue string) int {
	h := s.enter()
	defer s.leave()
	return len(h.queues[queue].tasks.list)
}

// ForgetAnnotating leaves the journal as one from before annotations.
func (s *Session) ForgetAnnotating() {
	h := s.enter()
	defer s.leave()
	h.journal.Unset("upgrades", "annotations")
}

// AllDestinations describes those of the default virtual host.
func (b *Broker) AllDestinations() []inspect.DestinationStatus {
	return slices.Collect(b.Destinations(naming.DefaultHost, message.Destination{}))
}

// SetRows writes rows of a table, by key, as another release might have.
func (s *Session) SetRows(table string, rows map[string]string) {
	h := s.enter()
	defer s.leave()
	for key, value := range rows {
		h.journal.Set(table, key, value)
	}
}

// TableSize returns the size of a table's values.
func (s *Session) TableSize(table string) (size int) {
	h := s.enter()
	defer s.leave()
	for _, value := range h.journal.All(table) {
		size += len(value)
	}
	return size
}

// QueueID returns a queue's number in the journal.
func (s *Session) QueueID(name string) uint64 {
	h := s.enter()
	defer s.leave()
	return h.queues[name].id
}
