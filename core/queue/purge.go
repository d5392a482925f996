package queue

import "github.com/sluicemq/sluice/core/journal"

// Purge removes the entries that picks picks, from the queue and from the journal, where it has that
// id. That is all or nothing across a crash. Each is shown to removed first. It returns how many there were.
func (q *Queue) Purge(j *journal.Journal, id uint64, durable bool, picks func(*Entry) bool, removed func(*Entry)) int {
	j.Begin()
	defer j.End()
	before, _ := q.Total()
	var keep []journal.Key
	for e := range q.After(Start) {
		if !picks(e) && len(keep) <= journal.MaxKept {
			keep = append(keep, e.Key())
		}
	}
	oneByOne := len(keep) > journal.MaxKept
	if !oneByOne && durable {
		j.Clear(id, keep)
	}
	q.RemoveFunc(func(e *Entry) bool {
		if !picks(e) {
			return false
		}
		if oneByOne {
			j.Remove(id, &e.Entry)
		}
		removed(e)
		j.Release(e.Ref)
		return true
	})
	after, _ := q.Total()
	return before - after
}
