package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/queue"
)

// A journey names a tracked message. Its stages go to the record of each tracked
// destination that it has met, wherever it goes from there. It is never changed.
type journey struct {
	in         []message.Destination
	serial     uint64 // as it was sent, before any step
	sender, id string
}

// maxRecords is how many tracked destinations follow one message.
const maxRecords = 16

func (j *journey) encode() string {
	stored := message.Properties{
		{Name: "serial", Value: message.Int(int64(j.serial))}, {Name: "sender", Value: message.String(j.sender)}, {Name: "id", Value: message.String(j.id)},
	}
	for _, d := range j.in {
		stored = append(stored, message.Property{Name: "in", Value: message.String(d.String())})
	}
	return string(stored.Append(nil))
}

func decodeJourney(text string) (*journey, error) {
	var stored message.Properties
	err, j := stored.UnmarshalBinary([]byte(text)), new(journey)
	for _, p := range stored {
		switch p.Name {
		case "serial":
			n, _ := p.Value.Int()
			j.serial = uint64(n)
		case "sender":
			j.sender = p.Value.String()
		case "id":
			j.id = p.Value.String()
		case "in":
			d, bad := message.ParseDestination(p.Value.String())
			j.in, err = append(j.in, d), cmp.Or(err, bad)
		}
	}
	return j, err
}

// passed is a sent message's way through steps, while anything is tracked.
type passed struct {
	sent   message.Message
	stages []Stage
	// first is the record of the first tracked destination whose steps it met.
	first *Queue
	// told lists the records that have had its beginning.
	told []*Queue
}

// passing returns nil, on which passed's methods do nothing, if nothing is tracked.
func (h *host) passing(m *message.Message) *passed {
	if !h.history.tracks {
		return nil
	}
	p := &passed{sent: *m}
	p.meet(h, m.Destination)
	return p
}

func (p *passed) bury(at message.Destination, reason policy.Reason) {
	if p != nil && len(p.stages) <= maxStepStages {
		p.stages = append(p.stages, Stage{Event: "dead_lettered", At: at.String(), Detail: reason.String()})
	}
}

// maxStepStages bounds a journey's stages for steps, which a split could multiply.
const maxStepStages = 64

func (p *passed) step(link *pipeline.Step, at message.Destination, made []*message.Message, err error) {
	if p == nil || len(p.stages) >= maxStepStages {
		return
	}
	// An error's text can quote the body, so it is left to the sender or the dead letter.
	outcome := "passed"
	switch {
	case err != nil:
		outcome = "stopped it"
	case len(made) == 0:
		outcome = "filtered it out"
	case len(made) > 1:
		outcome = fmt.Sprintf("made %d messages of it", len(made))
	case made[0].Destination != at:
		outcome = "sent it to " + made[0].Destination.String()
	}
	p.stages = append(p.stages, Stage{Event: "step", At: at.String(), By: link.Name, Detail: outcome})
}

// meet notes that a message has come to a destination or its steps.
func (p *passed) meet(h *host, d message.Destination) {
	if p == nil || p.first != nil {
		return
	}
	if d.IsTopic() {
		p.first = h.trackAmong(h.config.Lineage(d.Key))
	} else if d.IsQueue() && h.queues[d.Key] != nil {
		p.first = h.queueWatch(h.queues[d.Key]).track
	}
}

// by names a connection in a stage.
func (st Stage) by(c *Conn) Stage {
	o := &c.options
	if st.By, st.Via = o.User.Name(), strings.TrimSpace(o.Protocol+" "+o.Remote); o.Flow != "" {
		st.Via = o.Sink
	}
	return st
}

// extend returns a journey that goes to one more record, if that is not nil, and tells
// the record how the message began unless it knows. j is nil if there is none so far.
// g is the sealer under which the message is stored, if any.
func (h *host) extend(j *journey, log *Queue, m *message.Message, from *provenance, sealer encryption.Sealer) *journey {
	if log == nil || from.repeat || j != nil && (slices.Contains(j.in, log.archive.of) || len(j.in) == maxRecords) {
		return j
	}
	if from.passed == nil {
		from.passed = &passed{sent: *m}
	}
	p := from.passed
	m = &p.sent
	var derived annotation.Derivation
	if sealer.Key != nil {
		derived = annotation.DerivationOf(m)
	}
	if j == nil {
		j = &journey{serial: m.Serial, sender: strings.Clone(m.Sender)}
		if !derived.HasHeader(annotation.IDHeader) {
			j.id = strings.Clone(m.ID[:min(len(m.ID), maxStageText)])
		}
	}
	here := &journey{[]message.Destination{log.archive.of}, j.serial, j.sender, j.id}
	if !slices.Contains(p.told, log) {
		p.told = append(p.told, log)
		h.noteBeginning(here, m, from.conn, derived, sealer)
		for _, st := range p.stages {
			h.note(here, st)
		}
	}
	here.in = slices.Concat(j.in, here.in)
	return here
}

// beginning is the first stage of a message that c, or with nil the hub, has sent.
func beginning(m *message.Message, c *Conn) Stage {
	parent, _ := m.Properties.Get(message.TraceParentProperty)
	st := Stage{Event: "accepted", At: m.Destination.String(), By: m.Sender, correlationID: m.CorrelationID, traceParent: parent.String()}
	if c == nil {
		st.Event, st.Detail = "arrived", "from another queue, or by an import"
	} else if st = st.by(c); c.options.Flow != "" {
		file, _ := m.Properties.Get("file_name")
		mail, _ := m.Properties.Get("mail_message_id")
		st.Event, st.Via, st.Detail = "acquired", c.options.Source, cmp.Or(file.String(), mail.String())
	}
	return st
}

// derivedInBeginning is what a first stage repeats of a message's derived values. No other stage has any.
var derivedInBeginning = annotation.Derivation{Headers: []string{annotation.IDHeader}, Properties: []string{"correlation", "detail"}}

// noteBeginning writes the first stage of m, and seals it if it repeats anything that is derived.
func (h *host) noteBeginning(j *journey, m *message.Message, c *Conn, derived annotation.Derivation, sealer encryption.Sealer) {
	st := beginning(m, c)
	stage := stageMessage(j, st)
	if derived.HasHeader(annotation.IDHeader) && m.ID != "" || derived.HasHeader(annotation.CorrelationHeader) && m.CorrelationID != "" || derived.All && namesItem(&stage) {
		stage.ID, stage.Destination = m.ID[:min(len(m.ID), maxStageText)], m.Destination
		h.keys.Use(sealer)
		sealer.SealWith(derivedInBeginning, &stage, nil)
	}
	h.putStage(j, &stage)
}

// namesItem reports whether a stored stage has the name of a file or a mail that a flow has acquired.
func namesItem(stage *message.Message) bool {
	event, _ := stage.Properties.Get("event")
	_, named := stage.Properties.Get("detail")
	return named && event.String() == "acquired"
}

// trackEnd notes a send that has left nothing in any queue.
func (h *host) trackEnd(c *Conn, p *passed, refused bool) {
	if p == nil || p.first == nil {
		return
	}
	last := Stage{Event: "dropped", Detail: "no queue was left to take it"}
	if refused {
		last = Stage{Event: "refused", Detail: "its sender was told why"}
	}
	h.note(h.extend(nil, p.first, &p.sent, &provenance{conn: c, passed: p}, h.sealerAhead(&p.sent)), last)
}

// trackPut follows the entries that are in h.places, for the queues in h.kept.
func (h *host) trackPut(p *placement, from provenance) {
	m, kept := p.message, h.kept
	common := from.moved
	var sealer encryption.Sealer
	if sealed := new(message.Message); message.Sealed(p.content.Head) && sealed.Decode(p.content.Head) == nil {
		sealed.Body = p.content.Body
		sealer = h.keys.SealerOf(sealed)
	}
	if from.passed != nil {
		common = h.extend(common, from.passed.first, m, &from, sealer)
	}
	if common = h.extend(common, h.trackAmong(p.topics), m, &from, sealer); common != nil && len(kept) == 0 {
		h.note(common, Stage{Event: "dropped", At: m.Destination.String(), Detail: "no queue was there to take it"})
	}
	var own map[message.Destination]*journey // of tracked queues, for their trails, which come after them
	for i, q := range kept {
		e, a := &h.places[i].Entry, q.archive
		if a != nil {
			switch j := cmp.Or(own[a.of], common); {
			case j == nil:
			case a.record == Audit:
				h.note(j, Stage{Event: "audited", At: a.of.String(), ID: e.ID})
			default:
				h.note(j, Stage{Event: "retained", At: a.of.String(), ID: e.ID})
				h.follow(q, e, j)
			}
			continue
		}
		j := h.extend(common, h.queueWatch(q).track, m, &from, sealer)
		if j == nil {
			continue
		}
		h.note(j, Stage{Event: "queued", At: q.Destination().String(), ID: e.ID, Detail: waitOf(e)})
		if h.follow(q, e, j); j != common && q.watch.copies != nil {
			if own == nil {
				own = map[message.Destination]*journey{}
			}
			own[q.Destination()] = j
		}
	}
}

func waitOf(e *journal.Entry) string {
	switch {
	case e.Flags&preparedFlag != 0:
		return "in a prepared transaction"
	case holdOf(e) != 0:
		return "until the subscriber pulls it"
	case e.Due != 0:
		return "delayed until " + timeOf(e.Due).UTC().Format("2006-01-02T15:04:05.000Z")
	}
	return ""
}

func journeyKey(q *Queue, id uint64) string { return q.storedKey() + "/" + strconv.FormatUint(id, 10) }

func (h *host) follow(q *Queue, e *journal.Entry, j *journey) {
	if q.followed == nil {
		q.followed = map[uint64]*journey{}
	}
	if q.followed[e.ID] = j; e.Durable() {
		h.journal.Set(journeyTable, journeyKey(q, e.ID), j.encode())
	}
}

// leave writes the last stage of an entry that is about to be removed, and returns its journey.
func (h *host) leave(q *Queue, e *queue.Entry, st Stage) *journey {
	j := h.track(q, e, st)
	if j != nil {
		h.unfollow(q, e.ID)
	}
	return j
}

func (h *host) unfollow(q *Queue, id uint64) {
	if delete(q.followed, id); len(q.followed) == 0 {
		q.followed = nil
	}
	h.journal.Unset(journeyTable, journeyKey(q, id))
}

// trackRemoval is for an entry that goes with no other word on why.
func (h *host) trackRemoval(q *Queue, e *queue.Entry) {
	if q.archive == nil {
		h.leave(q, e, Stage{Event: "deleted"})
	} else if q.followed[e.ID] != nil {
		h.unfollow(q, e.ID)
	}
}

// track writes a stage of an entry if that is followed, and returns its journey.
func (h *host) track(q *Queue, e *queue.Entry, st Stage) *journey {
	j := q.followed[e.ID]
	if j != nil {
		st.At, st.ID = q.Destination().String(), e.ID
		h.note(j, st)
	}
	return j
}

func (h *host) trackDelivery(q *Queue, e *queue.Entry, to *Conn) {
	st := Stage{Event: "delivered"}.by(to)
	var details []string
	if e.Failures > 0 {
		details = append(details, fmt.Sprintf("attempt %d", int(e.Failures)+1))
	}
	for _, link := range to.chains.Out {
		details = append(details, "through step "+link.Name)
	}
	st.Detail = strings.Join(details, ", ")
	h.track(q, e, st)
}

func (h *host) trackSettlement(q *Queue, e *queue.Entry, settlement Settlement, by settler) {
	st := Stage{Event: "released", By: by.user}
	switch {
	case settlement.Outcome == Ack && by.sink != "":
		st.Event, st.Via = "sent_on", by.sink
	case settlement.Outcome == Ack:
		st.Event = "acknowledged"
	case settlement.Outcome == Reject:
		st.Event = "rejected"
	case settlement.Outcome == Requeue && by.received:
		st.Event, st.Detail = "returned", "the delivery failed"
	case settlement.Delay > 0:
		st.Detail = "to be tried again in " + settlement.Delay.Round(1e6).String()
	}
	if h.track(q, e, st) != nil && settlement.Outcome == Ack {
		h.unfollow(q, e.ID)
	}
}

// trackTask is for an entry that becomes a dead letter, is discarded, or is followed by the next of its series.
func (h *host) trackTask(q *Queue, e *queue.Entry, replaced bool) *journey {
	st := Stage{Event: "discarded", Detail: deadLetterReason(e).String()}
	switch {
	case deadLetterReason(e) == 0 && q.HoldsDelayed():
		st.Event, st.Detail = "moved", "its delay has ended"
	case deadLetterReason(e) == 0:
		st.Event = "repeated"
	case replaced:
		st.Event = "dead_lettered"
	}
	return h.leave(q, e, st)
}

func (h *host) trackChange(j *job, e *queue.Entry, to message.Destination) *journey {
	st := Stage{Event: "moved", Detail: "to " + to.String()}
	if j.action == Copy {
		st.Event = "copied"
		return h.track(j.queue, e, st)
	}
	if j.action == Replay {
		st.Event = "replayed"
	}
	return h.leave(j.queue, e, st)
}

// trackCommit carries a journey over to the entry that a prepared one becomes.
func (h *host) trackCommit(q *Queue, e *queue.Entry, next *journal.Entry) {
	if j := q.followed[e.ID]; j != nil {
		h.unfollow(q, e.ID)
		if h.follow(q, next, j); q.archive == nil {
			h.note(j, Stage{Event: "queued", At: q.Destination().String(), ID: next.ID, Detail: "its transaction was committed"})
		}
	}
}

// maxStageText bounds each text of a stage.
const maxStageText = 1024

// note writes a stage to those of the journey's records that are running.
func (h *host) note(j *journey, st Stage) { h.putStage(j, new(stageMessage(j, st))) }

// stageMessage returns a stage as it is stored: a message with no body.
func stageMessage(j *journey, st Stage) message.Message {
	m := message.Message{Serial: j.serial, Sender: j.sender, ID: j.id}
	for name, text := range st.texts {
		if *text != "" {
			m.Properties.Set(name, message.String((*text)[:min(len(*text), maxStageText)]))
		}
	}
	m.Properties.Set("id", message.Int(int64(st.ID)))
	return m
}

func (h *host) putStage(j *journey, m *message.Message) {
	var logs []*Queue
	var places []journal.Place
	for _, d := range j.in {
		if log := h.archiveOf(Track, d); log != nil && log.archive.running() {
			logs, places = append(logs, log), append(places, journal.Place{Queue: log.id, Entry: journal.Entry{ID: h.journal.NextID()}})
		}
	}
	if len(logs) == 0 {
		return
	}
	m.Properties.Set("n", message.Int(int64(places[0].Entry.ID)))
	content := journal.Content{Head: m.AppendHead(nil), Body: m.Body}
	for i, log := range logs {
		places[i].Entry.BodySize = uint32(content.Size())
		h.stamp(log, &places[i].Entry)
	}
	h.journal.Put(&content, places)
	for i, log := range logs {
		h.file(log, &places[i].Entry)
	}
}

func (h *host) loadJourneys() error {
	for key, text := range h.journal.All(journeyTable) {
		var queueID, id uint64
		_, badKey := fmt.Sscanf(key, "%d/%d", &queueID, &id)
		j, err := decodeJourney(text)
		if err = cmp.Or(badKey, err); err != nil {
			return fmt.Errorf("the tracking of message %s in the journal is damaged: %w", key, err)
		}
		q := h.byID[queueID]
		if q == nil || q.FindID(id) == nil {
			h.journal.Unset(journeyTable, key)
			continue
		}
		if q.followed == nil {
			q.followed = map[uint64]*journey{}
		}
		q.followed[id] = j
	}
	return nil
}
