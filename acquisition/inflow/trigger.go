package inflow

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// modeProperty says how long a trigger's overrides hold.
const modeProperty = "trigger_mode"

// requestTimeout is how long one trigger message may delay the next while the source fails or its files keep
// growing.
const requestTimeout = time.Minute

// A request is a message from the flow's trigger.
type request struct {
	message *message.Message
	// settle acknowledges it, or with a reason dead-letters it.
	settle func(refusal error) error
}

// lastingOverrides returns the overrides that earlier requests left in force.
func (s *scheduler) lastingOverrides() (overrides message.Properties, err error) {
	if stored := s.in.value(overridesKey); stored != nil {
		err = overrides.UnmarshalBinary(stored)
	}
	return overrides, err
}

func (s *scheduler) loadPlan() error {
	overrides, err := s.lastingOverrides()
	if err != nil {
		return err
	}
	p, err := s.overridden(overrides)
	if err != nil && len(overrides) > 0 {
		s.flow.Log().Warn("a trigger's lasting overrides no longer fit the configuration and are ignored", "error", err)
		p, err = s.overridden(nil)
	}
	if err == nil {
		s.usePlanPermanently(p)
	}
	return err
}

// A parsedRequest is what a trigger message asks for.
type parsedRequest struct {
	plan      plan
	overrides message.Properties // its own on top of the lasting ones
	once      bool               // plan is for this request alone
	lasting   bool               // plan is the flow's from now on
	otherURL  bool               // it names a URL of its own
}

func (s *scheduler) parseRequest(m *message.Message) (o parsedRequest, err error) {
	asked, err := s.overridesIn(m)
	if err != nil {
		return o, err
	}
	o.overrides, err = s.lastingOverrides()
	if err != nil {
		return o, err
	}
	switch mode, _ := m.Properties.Get(modeProperty); mode.String() {
	case "", "once":
		o.once = len(asked) > 0
	case "lasting":
		o.lasting = true
	case "reset":
		o.lasting, o.overrides = true, nil
	default:
		return o, fmt.Errorf("%s: must be once, lasting or reset", modeProperty)
	}
	for _, p := range asked {
		o.overrides.Set(p.Name, p.Value)
	}
	if o.once || o.lasting {
		o.plan, err = s.overridden(o.overrides)
		o.otherURL = err == nil && o.plan.targets[0].String() != s.plan.targets[0].String()
	}
	return o, err
}

// serve carries out a request, and reports whether it changed the flow's plan.
// The request stays in its queue until its items are on disk.
func (s *scheduler) serve(ctx context.Context, r *request) (replanned bool, err error) {
	o, err := s.parseRequest(r.message)
	if err != nil {
		return false, r.settle(err)
	}
	switch {
	case o.lasting:
		if err := s.in.setValue(ctx, overridesKey, o.overrides.Append(nil)); err != nil {
			return false, err
		}
		s.usePlanPermanently(o.plan)
	case o.once:
		defer s.usePlan(s.plan)
		o.plan.continuous = false
		s.usePlan(o.plan)
	}
	correlation := r.message.CorrelationID
	if correlation == "" {
		correlation = r.message.ID
	}
	failure := s.pollUntilDone(ctx, pollState{correlation: correlation, triggerProperties: r.message.Properties, keepKeys: o.once && !o.otherURL})
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if o.once {
		s.in.poll.repeatAt = time.Time{}
	}
	return o.lasting, r.settle(failure)
}

// pollUntilDone polls again for as long as the source asks for that or fails, up to requestTimeout.
func (s *scheduler) pollUntilDone(ctx context.Context, r pollState) error {
	var deadline time.Time
	for {
		err := s.poll(ctx, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			s.in.poll.repeatAt = s.handleFailure(err)
		}
		switch again := s.in.poll.repeatAt; {
		case again.IsZero():
			return nil
		case deadline.IsZero(), s.in.poll.unfinished:
			deadline = again.Add(requestTimeout)
		case again.After(deadline):
			return err
		}
		s.sleep(ctx, time.Until(s.in.poll.repeatAt))
	}
}
