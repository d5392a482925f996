package store

import (
	"slices"

	"github.com/sluicemq/sluice/core/journal"
)

// mostGathered bounds the records that a copier holds, however small they are.
const mostGathered = 4096

// A copier fills a new log, with many records under each sync.
type copier struct {
	log      journal.Log
	next     uint64 // the number that add gives
	gathered []journal.Record
	size     int
}

func (s *Store) copyInto(vhost string, first uint64) (*copier, error) {
	log, err := s.logFrom(vhost, first)
	return &copier{log: log, next: first}, err
}

func (c *copier) add(record []byte) error {
	c.gathered = append(c.gathered, journal.Record{Body: slices.Clone(record)})
	c.next++
	c.size += len(record)
	if c.size < journal.MaxRecord/2 && len(c.gathered) < mostGathered {
		return nil
	}
	return c.flush()
}

func (c *copier) flush() error {
	for len(c.gathered) > 0 {
		stored, err := c.log.Append(c.next-uint64(len(c.gathered)), c.gathered)
		if err != nil {
			return err
		}
		c.gathered = c.gathered[stored:]
	}
	c.gathered, c.size = nil, 0
	return nil
}
