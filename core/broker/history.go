package broker

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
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

// history is a virtual host's records.
type history struct {
	// Sends look no further unless one of these is set.
	on, topics, tracks bool

	lines    map[archiveKey]*Queue
	watches  map[string]*watch // by topic
	holds    map[uint16]holdState
	releases []*release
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
	keep      policy.Keep
	started   bool // at run time
	suspended bool
	mode      string // as chosen at run time
	hold      uint16 // not 0 in pull mode; see withheld

	configured *policy.Retention
	newest     int64  // the time of the last entry
	trimmed    uint64 // it has nothing up to this position: the last that has gone, or its own id
}

func (a *archive) active() bool  { return a.configured != nil || a.started }
func (a *archive) running() bool { return a.active() && !a.suspended }

func (k archiveKey) name() string {
	return message.ReservedPrefix + string(k.record) + "." + k.of.String()
}

// readArchive gives a stored line its archive, if its name says that it is one.
func (q *Queue) readArchive() bool {
	record, of, _ := strings.Cut(strings.TrimPrefix(q.Name, message.ReservedPrefix), ".")
	d, err := message.ParseDestination(of)
	if !naming.IsReserved(q.Name) || !slices.Contains(records, Record(record)) || err != nil {
		return false
	}
	number := func(name string) int64 {
		value, _ := q.Arguments.Get(name)
		n, _ := value.Int()
		return n
	}
	mode, _ := q.Arguments.Get("mode")
	q.archive = &archive{
		archiveKey: archiveKey{Record(record), d}, keep: policy.Keep{For: time.Duration(number("for")), MaxBytes: number("max_bytes")},
		started: number("started") != 0, suspended: number("suspended") != 0, mode: mode.String(), hold: uint16(number("hold")),
	}
	return true
}

// saveArchive writes the definition, if that has changed.
func (h *host) saveArchive(q *Queue) {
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
	if !slices.Equal(stored, q.Arguments) {
		q.Arguments = stored
		h.saveQueue(q)
	}
}

func (h *host) loadHistory() error {
	h.history = history{lines: map[archiveKey]*Queue{}, holds: map[uint16]holdState{}}
	for _, q := range h.byID {
		if a := q.archive; a != nil && !q.Deleted {
			if h.history.lines[a.archiveKey] = q; a.hold != 0 {
				h.history.holds[a.hold] = usedHold
			}
			if e := q.last(); e != nil {
				a.newest = e.Due
			}
			stored, _ := h.journal.Get(trimTable, q.storedKey())
			trimmed, _ := strconv.ParseUint(stored, 10, 64)
			a.trimmed = max(trimmed, q.id)
		}
	}
	h.loadHolds()
	return h.loadJourneys()
}

// configuredRecord returns what the configuration asks for, or nil.
func (h *host) configuredRecord(k archiveKey) *policy.Retention {
	if naming.IsGenerated(k.of.Key) || k.of.IsQueue() && naming.IsReserved(k.of.Key) {
		return nil
	}
	if k.record == Retain {
		if !k.of.IsTopic() {
			return nil
		}
		return h.config.RetentionOf(k.of.Key)
	}
	all := h.config.SettingsOf(k.of)
	keep := all.Audit
	if k.record == Track {
		keep = all.Track
	}
	if keep == nil {
		return nil
	}
	return &policy.Retention{Keep: *keep}
}

// archiveOf returns a record, or nil. One that a pattern asks for is made on first use.
func (h *host) archiveOf(record Record, of message.Destination) *Queue {
	k := archiveKey{record, of}
	if q := h.history.lines[k]; q != nil || h.configuredRecord(k) == nil {
		return q
	}
	q := h.addArchive(k)
	h.reviewArchive(q)
	return q
}

func (h *host) addArchive(k archiveKey) *Queue {
	k.of = naming.Clone(k.of)
	q := &Queue{
		Node: topology.Node{Definition: policy.Definition{Name: k.name(), Durable: true}},
		id:   h.journal.NextID(), archive: &archive{archiveKey: k}, lastUsed: h.broker.uptime(),
	}
	q.archive.trimmed, h.byID[q.id], h.history.lines[k] = q.id, q, q
	return q
}

// reviewArchive brings a record in line with the configuration and what was said at run time.
func (h *host) reviewArchive(q *Queue) {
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
	h.setPull(q, mode == policy.PullMode)
	h.saveArchive(q)
	h.reviewReaders(q)
}

// applyHistory follows a change of the configuration.
func (h *host) applyHistory() {
	for _, q := range h.history.lines {
		h.reviewArchive(q)
	}
	for name := range h.config.Queues {
		h.openArchives(message.Queue(name))
	}
	for name := range h.config.Topics {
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
func (h *host) dropArchive(q *Queue) {
	h.journal.Begin()
	defer h.journal.End()
	h.setPull(q, false)
	q.Deleted = true
	delete(h.history.lines, q.archive.archiveKey)
	h.journal.Unset(trimTable, q.storedKey())
	h.reviewReaders(q)
	h.clear(q, settled)
	if h.finishDelete(q); h.byID[q.id] != nil {
		h.saveQueue(q)
	}
}

// reviewHistory follows a change of one destination's settings. Follow it with resetWatches.
func (h *host) reviewHistory(d message.Destination) {
	for _, record := range records {
		if q := h.history.lines[archiveKey{record, d}]; q != nil {
			h.reviewArchive(q)
		}
	}
	if h.config.Names(d) {
		h.openArchives(d)
	}
}

const trimTable, journeyTable = "trimmed", "journeys"

func (q *Queue) storedKey() string { return strconv.FormatUint(q.id, 10) }
