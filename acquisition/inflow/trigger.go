package inflow

import (
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// modeProperty says how long a trigger's overrides hold.
const modeProperty = "trigger_mode"

// requestPatience is how long one request may hold up those behind it while
// the source fails or has files that keep growing.
const requestPatience = time.Minute

// A request is a message from the flow's trigger.
type request struct {
	message *message.Message
	// settle acknowledges it, or with a reason dead-letters it.
	settle func(refusal error) error
}

// lasting returns the overrides that earlier requests left in force.
func (s *shift) lasting() (overrides message.Properties, err error) {
	if stored := s.in.value(overridesKey); stored != nil {
		err = overrides.UnmarshalBinary(stored)
	}
	return overrides, err
}

func (s *shift) adoptStored() error {
	overrides, err := s.lasting()
	if err != nil {
		return err
	}
	p, err := s.overridden(overrides)
	if err != nil && len(overrides) > 0 {
		s.flow.Log().Warn("a trigger's lasting overrides no longer fit the configuration and are ignored", "error", err)
		p, err = s.overridden(nil)
	}
	if err == nil {
		s.settleOn(p)
	}
	return err
}

// An order is a request, understood.
type order struct {
	plan      plan
	overrides message.Properties // its own on top of the lasting ones
	once      bool               // plan is for this request alone
	lasts     bool               // plan is the flow's from now on
	elsewhere bool               // it names a URL of its own
}

func (s *shift) understand(m *message.Message) (o order, err error) {
	asked, err := s.overridesIn(m)
	if err != nil {
		return o, err
	}
	o.overrides, err = s.lasting()
	if err != nil {
		return o, err
	}
	switch mode, _ := m.Properties.Get(modeProperty); mode.String() {
	case "", "once":
		o.once = len(asked) > 0
	case "lasting":
		o.lasts = true
	case "reset":
		o.lasts, o.overrides = true, nil
	default:
		return o, fmt.Errorf("%s: must be once, lasting or reset", modeProperty)
	}
	for _, p := range asked {
		o.overrides.Set(p.Name, p.Value)
	}
	if o.once || o.lasts {
		o.plan, err = s.overridden(o.overrides)
		o.elsewhere = err == nil && o.plan.targets[0].String() != s.plan.targets[0].String()
	}
	return o, err
}

// serve carries out a request, and reports whether it changed the flow's plan.
// The request stays in its queue until its items are on disk.
func (s *shift) serve(ctx context.Context, r *request) (replanned bool, err error) {
	o, err := s.understand(r.message)
	if err != nil {
		return false, r.settle(err)
	}
	switch {
	case o.lasts:
		if err := s.in.setValue(ctx, overridesKey, o.overrides.Append(nil)); err != nil {
			return false, err
		}
		s.settleOn(o.plan)
	case o.once:
		defer s.adopt(s.plan)
		o.plan.continuous = false
		s.adopt(o.plan)
	}
	correlation := r.message.CorrelationID
	if correlation == "" {
		correlation = r.message.ID
	}
	failure := s.pollToTheEnd(ctx, round{correlation: correlation, asked: r.message.Properties, keepKeys: o.once && !o.elsewhere})
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	if o.once {
		s.in.round.again = time.Time{}
	}
	return o.lasts, r.settle(failure)
}

// pollToTheEnd polls until the source asks for no second look.
func (s *shift) pollToTheEnd(ctx context.Context, r round) error {
	var giveUp time.Time
	for {
		err := s.poll(ctx, r)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			s.in.round.again = s.failed(err)
		}
		switch again := s.in.round.again; {
		case again.IsZero():
			return nil
		case giveUp.IsZero(), s.in.round.unfinished:
			giveUp = again.Add(requestPatience)
		case again.After(giveUp):
			return err
		}
		s.sleep(ctx, time.Until(s.in.round.again))
	}
}
