package broker

import (
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// The properties by which Joram's and ActiveMQ's clients schedule a message.
const (
	scheduleDate   = "scheduleDate"
	scheduleDelay  = "AMQ_SCHEDULED_DELAY"
	schedulePeriod = "AMQ_SCHEDULED_PERIOD"
	scheduleRepeat = "AMQ_SCHEDULED_REPEAT"
	scheduleCron   = "AMQ_SCHEDULED_CRON"
)

func integerProperty(m *message.Message, name string) (int64, bool) {
	value, found := m.Properties.Get(name)
	if n, ok := value.Int(); ok || !found {
		return n, ok
	}
	n, err := strconv.ParseInt(value.String(), 10, 64)
	return n, err == nil
}

// span returns milliseconds as a duration that cannot overflow.
func span(ms int64) time.Duration {
	return time.Duration(min(ms, 10*maxSpan.Milliseconds())) * time.Millisecond
}

// hasJMSHeaders reports whether m has a property that groups or schedules it.
func hasJMSHeaders(m *message.Message) bool {
	for i := range m.Properties {
		switch m.Properties[i].Name {
		case message.GroupProperty, scheduleDate, scheduleDelay, schedulePeriod, scheduleRepeat, scheduleCron:
			return true
		}
	}
	return false
}

// readSchedule sets DeliverAt from the properties that ask for it.
func (h *host) readSchedule(m *message.Message) error {
	if !hasJMSHeaders(m) || annotationsOf(m).literal {
		return nil
	}
	scheduled := false
	for i := range m.Properties {
		switch p := &m.Properties[i]; p.Name {
		case scheduleDate, scheduleDelay, schedulePeriod, scheduleRepeat:
			if _, ok := integerProperty(m, p.Name); !ok {
				return refuse(Invalid, "%s is %.40q, which is not a whole number", p.Name, p.Value.String())
			}
			scheduled = true
		case scheduleCron:
			scheduled = true
		}
	}
	if !scheduled {
		return nil
	}
	start := h.now
	if ms, ok := integerProperty(m, scheduleDate); ok {
		start = time.UnixMilli(ms)
	}
	if _, periodic := m.Properties.Get(scheduleCron); periodic {
		var err error
		if start, err = nextByCron(m, start); err != nil {
			return err
		}
	}
	delay, _ := integerProperty(m, scheduleDelay)
	if due := start.Add(span(max(delay, 0))); due.After(m.DeliverAt) {
		m.DeliverAt = due
	}
	return nil
}

func nextByCron(m *message.Message, after time.Time) (time.Time, error) {
	value, _ := m.Properties.Get(scheduleCron)
	// The parser panics on a time zone with nothing after it.
	if text := value.String(); len(strings.Fields(text)) >= 5 {
		if schedule, err := cron.ParseStandard(strings.Join(strings.Fields(text), " ")); err == nil && !schedule.Next(after).IsZero() {
			return schedule.Next(after), nil
		}
	}
	return after, refuse(Invalid, "%s is %.60q, which is not five cron fields that name a time", scheduleCron, value.String())
}

// repeats reports whether a message is the model for a series of deliveries.
func repeats(m *message.Message) bool {
	_, periodic := m.Properties.Get(scheduleCron)
	count, _ := integerProperty(m, scheduleRepeat)
	return periodic || count != 0
}

// repeatsDone counts, on a model, the deliveries made since its series began.
const repeatsDone = "sluice_repeats_done"

// advance returns the delivery that a model is due for, and the model for the
// next, or nil after the last. With a cron expression, a series begins at each of
// its times. A negative count repeats for ever.
func (h *host) advance(model *message.Message) (now, later *message.Message) {
	now, later = new(*model), new(*model)
	now.Properties, later.Properties = detach(model.Properties), detach(model.Properties)
	for _, name := range []string{scheduleDelay, schedulePeriod, scheduleRepeat, scheduleCron, repeatsDone} {
		now.Properties.Delete(name)
	}
	count, _ := integerProperty(model, scheduleRepeat)
	period, _ := integerProperty(model, schedulePeriod)
	done, _ := integerProperty(model, repeatsDone)
	if count < 0 || done < count {
		later.Properties.Set(repeatsDone, message.Int(done+1))
		later.DeliverAt = h.now.Add(span(max(period, 1)))
		return now, later
	}
	start, err := nextByCron(model, h.now)
	if err != nil {
		return now, nil
	}
	delay, _ := integerProperty(model, scheduleDelay)
	later.Properties.Delete(repeatsDone)
	later.DeliverAt = start.Add(span(max(delay, 0)))
	return now, later
}

// repeat admits to q the delivery that a model is due for, which a full queue misses, and the model for the next.
func (a *admission) repeat(q *line, model *message.Message) error {
	now, later := a.host.advance(model)
	a.first = leg{origin: fromSchedule, queue: q}
	if err := a.admit(now); err != nil || later == nil {
		return err
	}
	a.first.origin = fromSeries
	return a.admit(later)
}

// noteRelease gives a stored message the time at which an operator released it. Only
// its entry has that, and the message would be held back again wherever it went next.
func noteRelease(m *message.Message, e *journal.Entry) {
	if e.Due != 0 && m.DeliverAt.UnixMilli() > e.Due {
		m.DeliverAt = timeOf(e.Due)
	}
}
