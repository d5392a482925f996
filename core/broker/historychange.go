package broker

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// HistoryStatus describes one record of one destination.
type HistoryStatus struct {
	Of     message.Destination
	Record Record
	// State is running, suspended or ended. An ended record lasts until its entries have gone.
	State string
	// Configured is set if the configuration asks for it.
	Configured, Pull bool
	policy.Keep
	Entries int
	Bytes   int64
	// First and Last are positions, and like the times are zero while it is empty.
	First, Last    uint64
	Oldest, Newest time.Time
}

func (q *Queue) historyStatus() HistoryStatus {
	a := q.archive
	status := HistoryStatus{Of: a.of, Record: a.record, State: "running", Configured: a.configured != nil, Pull: a.hold != 0, Keep: a.keep}
	if !a.active() || q.Deleted {
		status.State = "ended"
	} else if a.suspended {
		status.State = "suspended"
	}
	if status.Entries, status.Bytes = q.Total(); status.Entries > 0 {
		first, last := q.Oldest(), q.last()
		status.First, status.Oldest, status.Last, status.Newest = first.ID, timeOf(first.Due), last.ID, timeOf(last.Due)
	}
	return status
}

// mayConsult checks the right to read a record: a topic's readers have it for what
// the topic retains, and the owner for everything.
func (c *Conn) mayConsult(k archiveKey) error {
	if k.record == Retain && !c.rights.Owns(k.of) {
		return c.rights.Need(access.Read, k.of)
	}
	return c.rights.NeedOwner(k.of)
}

// Histories lists the records of a destination, or with the zero one of all, that
// the user may read. A monitor sees all.
func (s *Session) Histories(of message.Destination) ([]HistoryStatus, error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	var all []HistoryStatus
	for k, q := range h.history.lines {
		if (of == message.Destination{} || of == k.of) && (c.options.User.Monitor() || c.mayConsult(k) == nil) {
			all = append(all, q.historyStatus())
		}
	}
	slices.SortFunc(all, func(a, b HistoryStatus) int {
		return cmp.Or(naming.Compare(a.Of, b.Of), cmp.Compare(a.Record, b.Record))
	})
	c.await(h.journal.Tail())
	return all, s.ended()
}

// A HistoryChange is a run-time order for one record.
type HistoryChange struct {
	Of     message.Destination
	Record Record
	// Action is one of these:
	//   - start, which also changes the bounds, though only an administrator may lower a trail's;
	//   - suspend and resume, for auditing and tracking;
	//   - push and pull, for retention;
	//   - end, after which the entries stay until they pass the bounds;
	//   - discard, which ends it and deletes them, and is for administrators.
	Action string
	// Keep is for start.
	Keep policy.Keep
}

// ChangeHistory is for a destination's owner and for administrators. The change
// lasts through restarts. What the configuration asks for cannot be started or
// ended here, and only an administrator can suspend it.
func (s *Session) ChangeHistory(change HistoryChange) (HistoryStatus, error) {
	h := s.enter()
	defer s.leave()
	if err := cmp.Or(s.ended(), change.check(), s.conn.rights.NeedOwner(change.Of), s.conn.boundKeep(&change)); err != nil {
		return HistoryStatus{}, err
	}
	h.journal.Begin()
	defer h.journal.End()
	defer h.resetWatches()
	k := archiveKey{change.Record, change.Of}
	q := h.archiveOf(k.record, k.of)
	if q == nil && change.Action == "start" {
		q = h.addArchive(k)
	}
	if q == nil {
		return HistoryStatus{}, k.missing()
	}
	if err := s.allow(change, q); err != nil {
		return HistoryStatus{}, err
	}
	switch a := q.archive; change.Action {
	case "start":
		a.keep, a.started, a.suspended = change.Keep, true, false
	case "suspend", "resume":
		a.suspended = change.Action == "suspend"
	case policy.PushMode, policy.PullMode:
		a.mode = strings.Clone(change.Action)
	case "end":
		a.started = false
	default:
		h.dropArchive(q)
		return cmp.Or(h.archiveOf(k.record, k.of), q).historyStatus(), nil
	}
	h.reviewArchive(q)
	s.conn.await(h.journal.Tail())
	return q.historyStatus(), nil
}

func (k archiveKey) missing() error {
	return refusal.New(refusal.NotFound, "%s has not been started for %s", k.record.noun(), k.of)
}

func (k archiveKey) check() error {
	switch d := k.of; {
	case !slices.Contains(records, k.record):
		return refusal.New(refusal.Invalid, "there is no record %.40q; write audit, retain or track", k.record)
	case d.Key == "" || !d.IsQueue() && !d.IsTopic() || naming.IsGenerated(d.Key):
		return refusal.New(refusal.Invalid, "%s has no history; name a queue or a topic that is not temporary", d)
	case k.record == Retain && !d.IsTopic():
		return refusal.New(refusal.Invalid, "only a topic retains messages, and %s is none", d)
	case d.IsTopic() && slices.ContainsFunc(strings.Split(d.Key, "."), func(word string) bool { return word == "*" || word == "#" || word == ">" }):
		return refusal.New(refusal.Invalid, "each topic has a history of its own; name one, without the wildcards of %s", d)
	}
	return nil
}

func (c HistoryChange) check() error {
	actions := []string{"start", "suspend", "resume", "end", "discard"}
	if c.Record == Retain {
		actions = []string{"start", policy.PushMode, policy.PullMode, "end", "discard"}
	}
	if err := (archiveKey{c.Record, c.Of}).check(); err != nil {
		return err
	}
	if !slices.Contains(actions, c.Action) {
		return refusal.New(refusal.Invalid, "%s has no action %.40q; write one of %s", c.Record.noun(), c.Action, strings.Join(actions, ", "))
	}
	if err := c.Keep.Validate(); err != nil && c.Action == "start" {
		return refusal.New(refusal.Invalid, "%v", err)
	}
	return nil
}

func (s *Session) allow(c HistoryChange, q *Queue) error {
	a := q.archive
	entries, _ := q.Total()
	switch mode := c.Action == policy.PushMode || c.Action == policy.PullMode; {
	case c.Action == "discard":
		return s.needAdmin()
	case a.configured == nil && c.Action == "start" && a.record == Audit && entries > 0 && c.Keep.Tighter(a.keep) && !s.conn.options.User.Admin():
		return refusal.New(refusal.Forbidden, "lower bounds would delete from the audit trail of %s, which only an administrator may do", a.of)
	case a.configured == nil && (a.started || c.Action == "start" || c.Action == "end"):
		return nil
	case a.configured == nil:
		return refusal.New(refusal.Locked, "%s of %s has ended; start it again", a.record.noun(), a.of)
	case c.Action == "suspend" || c.Action == "resume":
		return s.needAdmin()
	case mode && cmp.Or(a.configured.Mode, c.Action) == c.Action:
		return nil
	}
	return refusal.New(refusal.Locked, "%s of %s is set in its definition, under %s; change it there", a.record.noun(), a.of, a.record)
}
