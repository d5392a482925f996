package broker

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
)

// A Record is one kind of history. The names are stored.
type Record string

// The records.
const (
	// Audit keeps all that goes through a destination, for its owner.
	Audit Record = "audit"
	// Retain keeps a topic's messages for its readers.
	Retain Record = "retain"
	// Track keeps what happens to each message.
	Track Record = "track"
)

var records = []Record{Audit, Retain, Track}

func (r Record) noun() string {
	return map[Record]string{Audit: "auditing", Retain: "retention", Track: "tracking"}[r]
}

// Keep bounds a record. The oldest part goes when either bound is passed.
type Keep struct {
	For      time.Duration `yaml:"for" doc:"How long each entry is kept."`
	MaxBytes int64         `yaml:"max_bytes" setting:"size" doc:"How much is kept, counting headers and bodies. The oldest entries go first."`
}

// Validate insists on a bound.
func (k Keep) Validate() error {
	switch {
	case k.For < 0 || k.MaxBytes < 0:
		return errors.New("for and max_bytes must not be negative")
	case k == Keep{}:
		return errors.New("say how much to keep: give for, max_bytes or both")
	}
	return nil
}

// Retention is how a topic retains its messages.
type Retention struct {
	Keep `yaml:",inline"`
	Mode string `yaml:"mode" enum:"push,pull" doc:"With pull, a subscriber gets messages only when it asks for them. By default push, or what was chosen at run time."`
}

// The values of Retention.Mode.
const (
	pushMode = "push"
	pullMode = "pull"
)

// history is a virtual host's records.
type history struct {
	// Sends look no further unless one of these is set.
	on, topics, tracks bool

	lines   map[archiveKey]*line
	watches map[string]*watch // by topic
	holds   map[uint16]*line  // the logs of the topics in pull mode
	sending provenance
}

type archiveKey struct {
	record Record
	of     message.Destination
}

// An archive makes a line into one record of one destination. No name leads to such
// a line, so nothing can consume from it, purge it or move its messages. An entry's
// id is its position, its due time is when it arrived, and its size counts the head.
type archive struct {
	archiveKey
	// These are stored, as the line's arguments.
	keep      Keep
	started   bool // at run time
	suspended bool
	mode      string // as chosen at run time
	hold      uint16 // not 0 in pull mode; see withheld

	configured *Retention
	newest     int64  // the time of the last entry
	trimmed    uint64 // the position of the last entry that has gone
}

func (a *archive) active() bool  { return a.configured != nil || a.started }
func (a *archive) running() bool { return a.active() && !a.suspended }

func (k archiveKey) name() string {
	return message.ReservedPrefix + string(k.record) + "." + k.of.String()
}

// readArchive gives a stored line its archive, if its name says that it is one.
func (q *line) readArchive() bool {
	record, of, _ := strings.Cut(strings.TrimPrefix(q.name, message.ReservedPrefix), ".")
	d, err := message.ParseDestination(of)
	if !reserved(q.name) || !slices.Contains(records, Record(record)) || err != nil {
		return false
	}
	number := func(name string) int64 {
		value, _ := q.arguments.Get(name)
		n, _ := value.Int()
		return n
	}
	mode, _ := q.arguments.Get("mode")
	q.archive = &archive{
		archiveKey: archiveKey{Record(record), d}, keep: Keep{time.Duration(number("for")), number("max_bytes")},
		started: number("started") != 0, suspended: number("suspended") != 0, mode: mode.String(), hold: uint16(number("hold")),
	}
	return true
}

// saveArchive writes the definition, if that has changed.
func (h *host) saveArchive(q *line) {
	a := q.archive
	stored := message.Properties{
		{Name: "for", Value: message.Int(int64(a.keep.For))}, {Name: "max_bytes", Value: message.Int(a.keep.MaxBytes)},
		{Name: "mode", Value: message.String(a.mode)}, {Name: "hold", Value: message.Int(int64(a.hold))},
	}
	if a.started {
		stored.Set("started", message.Int(1))
	}
	if a.suspended {
		stored.Set("suspended", message.Int(1))
	}
	if !slices.Equal(stored, q.arguments) {
		q.arguments = stored
		h.saveQueue(q)
	}
}

func (h *host) loadHistory() error {
	h.history = history{lines: map[archiveKey]*line{}, holds: map[uint16]*line{}}
	for _, q := range h.byID {
		if a := q.archive; a != nil && !q.deleted {
			if h.history.lines[a.archiveKey] = q; a.hold != 0 {
				h.history.holds[a.hold] = q
			}
			if e := q.last(); e != nil {
				a.newest = e.Due
			}
		}
	}
	return h.loadJourneys()
}

// configuredRecord returns what the configuration asks for, or nil.
func (h *host) configuredRecord(k archiveKey) *Retention {
	if madeUp(k.of.Key) || k.of.IsQueue() && reserved(k.of.Key) {
		return nil
	}
	if k.record == Retain {
		if !k.of.IsTopic() {
			return nil
		}
		chosen := h.own.Topics[k.of.Key].Retain
		for _, pattern := range h.topicPatterns {
			if chosen == nil && access.Match(pattern, k.of.Key) {
				chosen = h.own.Topics[pattern].Retain
			}
		}
		return chosen
	}
	exact, matched := h.configured(k.of)
	all := exact.or(matched).or(h.config.Defaults)
	keep := all.Audit
	if k.record == Track {
		keep = all.Track
	}
	if keep == nil {
		return nil
	}
	return &Retention{Keep: *keep}
}

// archiveOf returns a record, or nil. One that a pattern asks for is made on first use.
func (h *host) archiveOf(record Record, of message.Destination) *line {
	k := archiveKey{record, of}
	if q := h.history.lines[k]; q != nil || h.configuredRecord(k) == nil {
		return q
	}
	q := h.addArchive(k)
	h.reviewArchive(q)
	return q
}

func (h *host) addArchive(k archiveKey) *line {
	k.of = message.Destination{Exchange: strings.Clone(k.of.Exchange), Key: strings.Clone(k.of.Key)}
	q := &line{id: h.journal.NextID(), name: k.name(), durable: true, archive: &archive{archiveKey: k}, lastUsed: h.broker.uptime()}
	h.byID[q.id], h.history.lines[k] = q, q
	return q
}

// reviewArchive brings a record in line with the configuration and what was said at run time.
func (h *host) reviewArchive(q *line) {
	h.journal.Begin()
	defer h.journal.End()
	a := q.archive
	mode := a.mode
	if a.configured = h.configuredRecord(a.archiveKey); a.configured != nil {
		// The bounds are stored, so that they still hold once the setting is gone.
		a.keep, a.started, mode = a.configured.Keep, false, cmp.Or(a.configured.Mode, mode)
	}
	if !a.active() {
		a.suspended, a.mode, mode = false, "", ""
	}
	h.setPull(q, mode == pullMode)
	h.saveArchive(q)
	h.reviewReaders(q)
}

// applyHistory follows a change of the configuration.
func (h *host) applyHistory() {
	for _, q := range h.history.lines {
		h.reviewArchive(q)
	}
	for name := range h.own.Queues {
		h.openArchives(message.Queue(name))
	}
	for name := range h.own.Topics {
		h.openArchives(message.Topic(name))
	}
	h.resetWatches()
}

func (h *host) openArchives(d message.Destination) {
	for _, record := range records {
		if !strings.Contains(d.Key, "*") {
			h.archiveOf(record, d)
		}
	}
}

// discardHistory deletes all records of a destination.
func (h *host) discardHistory(d message.Destination) {
	for _, record := range records {
		if q := h.history.lines[archiveKey{record, d}]; q != nil {
			h.dropArchive(q)
		}
	}
	h.resetWatches()
}

// dropArchive must be followed by resetWatches.
func (h *host) dropArchive(q *line) {
	h.journal.Begin()
	defer h.journal.End()
	h.setPull(q, false)
	q.deleted = true
	delete(h.history.lines, q.archive.archiveKey)
	h.reviewReaders(q)
	h.clear(q, settled)
	if h.dropIfSpent(q); h.byID[q.id] != nil {
		h.saveQueue(q)
	}
}

// HistoryStatus describes one record of one destination.
type HistoryStatus struct {
	Of     message.Destination
	Record Record
	// State is running, suspended or ended. An ended record lasts until its entries have gone.
	State string
	// Configured is set if the configuration asks for it.
	Configured, Pull bool
	Keep
	Entries int
	Bytes   int64
	// First and Last are positions, and like the times are zero while it is empty.
	First, Last    uint64
	Oldest, Newest time.Time
}

func (q *line) historyStatus() HistoryStatus {
	a := q.archive
	status := HistoryStatus{Of: a.of, Record: a.record, State: "running", Configured: a.configured != nil, Pull: a.hold != 0, Keep: a.keep}
	if !a.active() || q.deleted {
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
	if k.record == Retain && !c.governs(k.of) {
		return c.need(access.Read, k.of)
	}
	return c.needOwner(k.of)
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
		return cmp.Or(compareDestinations(a.Of, b.Of), cmp.Compare(a.Record, b.Record))
	})
	c.await(h.journal.Tail())
	return all, s.ended()
}

// A HistoryChange is a run-time order for one record.
type HistoryChange struct {
	Of     message.Destination
	Record Record
	// Action is one of these:
	//   - start, which also changes the bounds of a record that has been started;
	//   - suspend and resume, for auditing and tracking;
	//   - push and pull, for retention;
	//   - end, after which the entries stay until they pass the bounds;
	//   - discard, which ends it and deletes them, and is for administrators.
	Action string
	// Keep is for start.
	Keep Keep
}

// ChangeHistory is for a destination's owner and for administrators. The change
// lasts through restarts. What the configuration asks for cannot be started or
// ended here, and only an administrator can suspend it.
func (s *Session) ChangeHistory(change HistoryChange) (HistoryStatus, error) {
	h := s.enter()
	defer s.leave()
	if err := cmp.Or(s.ended(), change.check(), s.conn.needOwner(change.Of), s.conn.boundKeep(&change)); err != nil {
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
	if err := s.allow(change, q.archive); err != nil {
		return HistoryStatus{}, err
	}
	switch a := q.archive; change.Action {
	case "start":
		a.keep, a.started, a.suspended = change.Keep, true, false
	case "suspend", "resume":
		a.suspended = change.Action == "suspend"
	case pushMode, pullMode:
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
	return refuse(NotFound, "%s has not been started for %s", k.record.noun(), k.of)
}

func (k archiveKey) check() error {
	switch d := k.of; {
	case !slices.Contains(records, k.record):
		return refuse(Invalid, "there is no record %.40q; write audit, retain or track", k.record)
	case d.Key == "" || !d.IsQueue() && !d.IsTopic() || madeUp(d.Key):
		return refuse(Invalid, "%s has no history; name a queue or a topic that is not temporary", d)
	case k.record == Retain && !d.IsTopic():
		return refuse(Invalid, "only a topic retains messages, and %s is none", d)
	case d.IsTopic() && slices.ContainsFunc(strings.Split(d.Key, "."), func(word string) bool { return word == "*" || word == "#" || word == ">" }):
		return refuse(Invalid, "each topic has a history of its own; name one, without the wildcards of %s", d)
	}
	return nil
}

func (c HistoryChange) check() error {
	actions := []string{"start", "suspend", "resume", "end", "discard"}
	if c.Record == Retain {
		actions = []string{"start", pushMode, pullMode, "end", "discard"}
	}
	if err := (archiveKey{c.Record, c.Of}).check(); err != nil {
		return err
	}
	if !slices.Contains(actions, c.Action) {
		return refuse(Invalid, "%s has no action %.40q; write one of %s", c.Record.noun(), c.Action, strings.Join(actions, ", "))
	}
	if err := c.Keep.Validate(); err != nil && c.Action == "start" {
		return refuse(Invalid, "%v", err)
	}
	return nil
}

func (s *Session) allow(c HistoryChange, a *archive) error {
	switch mode := c.Action == pushMode || c.Action == pullMode; {
	case c.Action == "discard":
		return s.needAdmin()
	case a.configured == nil && (a.started || c.Action == "start" || c.Action == "end"):
		return nil
	case a.configured == nil:
		return refuse(Locked, "%s of %s has ended; start it again", a.record.noun(), a.of)
	case c.Action == "suspend" || c.Action == "resume":
		return s.needAdmin()
	case mode && cmp.Or(a.configured.Mode, c.Action) == c.Action:
		return nil
	}
	return refuse(Locked, "%s of %s is set in its definition, under %s; change it there", a.record.noun(), a.of, a.record)
}
