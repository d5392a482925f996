package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/queue"
)

// journeyTable holds, by queue id and entry id, the journey of each entry that is followed.
const journeyTable = "journeys"

// A journey names a tracked message. Its stages go to the record of the first tracked
// destination that it met, wherever it goes from there.
type journey struct {
	of         message.Destination
	serial     uint64 // as it was sent, before any step
	sender, id string
}

func (j *journey) fields(serial *string) []field {
	return []field{
		{name: "exchange", text: &j.of.Exchange}, {name: "key", text: &j.of.Key}, {name: "serial", text: serial},
		{name: "sender", text: &j.sender}, {name: "id", text: &j.id},
	}
}

// passed is a sent message's way through steps, while anything is tracked.
type passed struct {
	sent   message.Message
	stages []Stage
	// first is the record of the first tracked destination whose steps it met.
	first *line
	// told lists the records that have had its beginning.
	told []*line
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

func (p *passed) bury(at message.Destination, reason Reason) {
	if p != nil && len(p.stages) <= maxStepStages {
		p.stages = append(p.stages, Stage{Event: "dead_lettered", At: at.String(), Detail: reason.String()})
	}
}

// maxStepStages bounds a journey's stages for steps, which a split could multiply.
const maxStepStages = 64

func (p *passed) step(link *Link, at message.Destination, made []*message.Message, err error) {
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
	if p.first = h.topicWatch(d).track; d.IsQueue() && h.queues[d.Key] != nil {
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

// begin returns a message's journey in a record, and writes its first stages unless they are there.
func (h *host) begin(log *line, m *message.Message, from provenance) *journey {
	p := cmp.Or(from.passed, &passed{sent: *m})
	m = &p.sent
	j := &journey{log.archive.of, m.Serial, strings.Clone(m.Sender), strings.Clone(m.ID[:min(len(m.ID), maxStageText)])}
	if slices.Contains(p.told, log) {
		return j
	}
	p.told = append(p.told, log)
	parent, _ := m.Properties.Get(message.TraceParent)
	first := Stage{Event: "accepted", At: m.Destination.String(), By: m.Sender, correlationID: m.CorrelationID, traceParent: parent.String()}
	if from.conn == nil {
		first.Event, first.Detail = "arrived", "from another queue, or by an import"
	} else if first = first.by(from.conn); from.conn.options.Flow != "" {
		file, _ := m.Properties.Get("file_name")
		mail, _ := m.Properties.Get("mail_message_id")
		first.Event, first.Via, first.Detail = "acquired", from.conn.options.Source, cmp.Or(file.String(), mail.String())
	}
	h.note(j, first)
	for _, st := range p.stages {
		h.note(j, st)
	}
	return j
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
	h.note(h.begin(p.first, &p.sent, provenance{conn: c, passed: p}), last)
}

// trackPut follows the entries that are in h.places, for the queues in kept.
func (h *host) trackPut(m *message.Message, kept []*line) {
	from := h.history.sending
	if from.passed == nil {
		from.passed = &passed{sent: *m}
	}
	common := from.moved
	if log := cmp.Or(from.passed.first, h.topicWatch(m.Destination).track); common == nil && log != nil && !from.repeat {
		if common = h.begin(log, m, from); len(kept) == 0 {
			h.note(common, Stage{Event: "dropped", At: m.Destination.String(), Detail: "no queue was there to take it"})
		}
	}
	var own []*journey // of tracked queues, for their trails, which come after them
	for i, q := range kept {
		j, e := common, &h.places[i].Entry
		st := Stage{Event: "queued", At: q.destination().String(), ID: e.ID, Detail: waitOf(e)}
		if a := q.archive; a != nil {
			if st = (Stage{Event: "retained", At: a.of.String(), ID: e.ID}); a.record == Audit {
				st.Event = "audited"
			}
			if at := slices.IndexFunc(own, func(j *journey) bool { return j.of == a.of }); at >= 0 {
				j = own[at]
			}
		} else if j == nil && !from.repeat && h.queueWatch(q).track != nil {
			j = h.begin(h.queueWatch(q).track, m, from)
			own = append(own, j)
		}
		if j != nil {
			if h.note(j, st); st.Event != "audited" {
				h.follow(q, e, j)
			}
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

func journeyKey(q *line, id uint64) string { return q.storedKey() + "/" + strconv.FormatUint(id, 10) }

func (h *host) follow(q *line, e *journal.Entry, j *journey) {
	if q.followed == nil {
		q.followed = map[uint64]*journey{}
	}
	if q.followed[e.ID] = j; e.Durable() {
		h.journal.Set(journeyTable, journeyKey(q, e.ID), encode(j.fields(new(strconv.FormatUint(j.serial, 10)))))
	}
}

// leave writes the last stage of an entry that is about to be removed, and returns its journey.
func (h *host) leave(q *line, e *queue.Entry, st Stage) *journey {
	j := h.track(q, e, st)
	if j != nil {
		h.unfollow(q, e.ID)
	}
	return j
}

func (h *host) unfollow(q *line, id uint64) {
	if delete(q.followed, id); len(q.followed) == 0 {
		q.followed = nil
	}
	h.journal.Unset(journeyTable, journeyKey(q, id))
}

// trackRemoval is for an entry that goes with no other word on why.
func (h *host) trackRemoval(q *line, e *queue.Entry) {
	if q.archive == nil {
		h.leave(q, e, Stage{Event: "deleted"})
	} else if q.followed[e.ID] != nil {
		h.unfollow(q, e.ID)
	}
}

// track writes a stage of an entry if that is followed, and returns its journey.
func (h *host) track(q *line, e *queue.Entry, st Stage) *journey {
	j := q.followed[e.ID]
	if j != nil {
		st.At, st.ID = q.destination().String(), e.ID
		h.note(j, st)
	}
	return j
}

func (h *host) trackDelivery(q *line, e *queue.Entry, to *Conn) {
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

func (h *host) trackSettlement(q *line, e *queue.Entry, settlement Settlement, by settler) {
	st := Stage{Event: "released", By: by.user}
	switch {
	case settlement.Outcome == Ack && by.far != "":
		st.Event, st.Via = "sent_on", by.far
	case settlement.Outcome == Ack:
		st.Event = "acknowledged"
	case settlement.Outcome == Reject:
		st.Event = "rejected"
	case settlement.Outcome == Requeue && by.saw:
		st.Event, st.Detail = "returned", "the delivery failed"
	case settlement.Delay > 0:
		st.Detail = "to be tried again in " + settlement.Delay.Round(1e6).String()
	}
	if h.track(q, e, st) != nil && settlement.Outcome == Ack {
		h.unfollow(q, e.ID)
	}
}

// trackChore is for an entry that becomes a dead letter, is discarded, or is followed by the next of its series.
func (h *host) trackChore(q *line, e *queue.Entry, replaced bool) *journey {
	st := Stage{Event: "discarded", Detail: fateOf(e).String()}
	if fateOf(e) == 0 {
		st.Event = "repeated"
	} else if replaced {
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
func (h *host) trackCommit(q *line, e *queue.Entry, next *journal.Entry) {
	if j := q.followed[e.ID]; j != nil {
		h.unfollow(q, e.ID)
		if h.follow(q, next, j); q.archive == nil {
			h.note(j, Stage{Event: "queued", At: q.destination().String(), ID: next.ID, Detail: "its transaction was committed"})
		}
	}
}

// maxStageText bounds each text of a stage.
const maxStageText = 1024

// note writes a stage, as a message with no body, if the journey's record is running.
func (h *host) note(j *journey, st Stage) {
	log := h.archiveOf(Track, j.of)
	if log == nil || !log.archive.running() {
		return
	}
	m := message.Message{Serial: j.serial, Sender: j.sender, ID: j.id}
	for name, text := range st.texts {
		if *text != "" {
			m.Properties.Set(name, message.String((*text)[:min(len(*text), maxStageText)]))
		}
	}
	if st.ID != 0 {
		m.Properties.Set("id", message.Int(int64(st.ID)))
	}
	content := journal.Content{Head: m.AppendHead(nil)}
	places := []journal.Place{{Queue: log.id, Entry: journal.Entry{ID: h.journal.NextID(), BodySize: uint32(content.Size())}}}
	h.stamp(log, &places[0].Entry)
	h.journal.Put(&content, places)
	h.file(log, &places[0].Entry)
}

func (h *host) loadJourneys() {
	for key, text := range h.journal.All(journeyTable) {
		var queueID, id uint64
		var serial string
		j := new(journey)
		_, err := fmt.Sscanf(key, "%d/%d", &queueID, &id)
		q := h.byID[queueID]
		if err != nil || q == nil || q.FindID(id) == nil || decode(text, j.fields(&serial)) != nil {
			h.journal.Unset(journeyTable, key)
			continue
		}
		if j.serial, _ = strconv.ParseUint(serial, 10, 64); q.followed == nil {
			q.followed = map[uint64]*journey{}
		}
		q.followed[id] = j
	}
}
