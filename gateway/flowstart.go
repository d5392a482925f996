package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
)

// startFlows is startFlowsOf for each virtual host. It needs mu.
func (h *Hub) startFlows(b build) {
	for vhost := range b.config.vhosts() {
		h.startFlowsOf(b, vhost)
	}
}

// startFlowsOf starts those of a virtual host's flows that should run here, and tidies up after those
// that are gone. It needs mu, so that no flow comes back while its keys go.
func (h *Hub) startFlowsOf(b build, vhost string) {
	permit := h.permitFor(vhost)
	if permit == nil {
		return
	}
	flows := map[string]*builtFlow{}
	for name := range b.config.vhosts()[vhost].Flows {
		flows[name] = b.flows[flowKey{vhost, name}]
	}
	records, err := h.recordFlows(vhost, flows)
	if err != nil {
		h.log.Warn("new flows wait until the journal's record of them can be read and written", "vhost", vhost, "error", err)
		select {
		case h.flowsWait <- struct{}{}:
		default:
		}
		return
	}
	// All subscriptions are there before any flow sends.
	var fresh []*builtFlow
	for name, f := range flows {
		if f.permit != permit {
			f.Claim(records[name].ID)
			f.permit, fresh = permit, append(fresh, f)
		}
	}
	for _, f := range fresh {
		stopped := f.settings.stopped()
		if word := records[f.Name].Stopped; word != nil {
			stopped = *word
		}
		switch cause := h.mayStart(f); {
		case stopped:
		case cause != nil:
			h.log.Warn("a flow does not run", "vhost", vhost, "flow", f.Name, "cause", cause)
		default:
			permit.start(f)
		}
	}
}

func (h *Hub) flowSession(vhost string) (*broker.Session, error) {
	conn, err := h.broker.Connect(broker.ConnOptions{Host: vhost, User: access.System("hub"), Protocol: "flow", Internal: true})
	if err != nil {
		return nil, err
	}
	return conn.Session(0), nil
}

// recordFlows tells a virtual host's journal which flows there are.
func (h *Hub) recordFlows(vhost string, flows map[string]*builtFlow) (flowRecords, error) {
	session, err := h.flowSession(vhost)
	if err != nil {
		return nil, err
	}
	defer session.Conn().Close()
	roll, err := session.Keys(rollScope)
	if err != nil {
		return nil, err
	}
	records, err := changeFlowRecords(session, func(r flowRecords) { r.follow(flows, roll) })
	if err != nil {
		return nil, err
	}
	scopes, subscriptions, names := map[string]bool{}, map[string]bool{}, map[string]string{}
	for name, f := range flows {
		scopes[records[name].Scope], names[records[name].ID] = true, name
		if out := f.settings.distribution; out != nil && !out.From.IsQueue() {
			subscriptions[broker.FlowSubscription(records[name].ID)] = true
		}
	}
	left, err := session.RetireFlowSubscriptions(subscriptions)
	for subscription, count := range left {
		h.log.Warn("a removed flow's subscription has stopped collecting, and keeps its messages; put the flow back, move them, or delete it",
			"vhost", vhost, "subscription", subscription.String(), "messages", count)
	}
	return records, errors.Join(err, session.NameFlows(names), callRoll(session, scopes, time.Now()))
}

// setStopped carries out an operator's stop or start, and remembers it. It needs mu.
func (h *Hub) setStopped(f *builtFlow, stopped bool) error {
	if f.permit == nil || f.permit != h.permitFor(f.VHost) {
		return errors.New("the flow's virtual host is moving to another node, or recovering; try again")
	}
	if stopped {
		f.Stop()
	} else if err := h.mayStart(f); err != nil {
		return err
	}
	session, err := h.flowSession(f.VHost)
	if err != nil {
		return err
	}
	defer session.Conn().Close()
	_, err = changeFlowRecords(session, func(r flowRecords) {
		record := r[f.Name]
		record.Stopped = nil
		if stopped != f.settings.stopped() {
			record.Stopped = &stopped
		}
		r[f.Name] = record
	})
	if err == nil && !stopped {
		f.permit.start(f)
	}
	return err
}

// tendFlows runs startFlows daily, for the keys of removed flows, and soon after it has failed. It returns when ctx ends.
func (h *Hub) tendFlows(ctx context.Context) {
	const day = 24 * time.Hour
	next := time.NewTimer(day)
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.flowsWait:
			next.Reset(2 * time.Second)
		case <-next.C:
			next.Reset(day)
			h.mu.Lock()
			if !h.closed && h.flows != nil {
				h.startFlows(h.build)
			}
			h.mu.Unlock()
		}
	}
}
