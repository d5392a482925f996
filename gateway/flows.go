package gateway

import (
	"fmt"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/acquisition/inflow"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/distribution/download"
	"github.com/sluicemq/sluice/distribution/outflow"
	"github.com/sluicemq/sluice/gateway/admin"
)

// A flowKey names a flow in the whole hub.
type flowKey struct{ vhost, name string }

type builtFlow struct {
	admin.Flow
	settings *flowSettings
	// ends and digest are for its flowRecord.
	ends, digest string
	// permit is the one under which startFlowsOf last saw to it, if any. It needs Hub.mu.
	permit *flowPermit
}

// buildFlows returns c's flows. One whose settings have not changed is the one
// that already runs; the others are stopped.
func (h *Hub) buildFlows(c *Config) (map[flowKey]*builtFlow, error) {
	flows := map[flowKey]*builtFlow{}
	for key, settings := range c.flows() {
		if old := h.flows[key]; old != nil && old.settings.same(settings) {
			flows[key] = old
			continue
		}
		built, err := h.buildFlow(key, settings)
		if err != nil {
			return nil, fmt.Errorf("flow %q: %w", key.name, err)
		}
		built.ends, built.digest = settings.digests()
		built.SetStopped = func(stopped bool) error { return h.setStopped(built, stopped) }
		flows[key] = built
	}
	return flows, nil
}

func (f *flowSettings) same(other *flowSettings) bool {
	return f.fingerprint == other.fingerprint && f.resolved == other.resolved && f.at.Dir() == other.at.Dir() &&
		(f.acquisition == nil || f.acquisition.MaxSize == other.acquisition.MaxSize)
}

func (h *Hub) buildFlow(key flowKey, settings *flowSettings) (_ *builtFlow, err error) {
	f := admin.Flow{VHost: key.vhost, Name: key.name}
	log := h.log
	if key.vhost != broker.DefaultHost {
		log = log.With("vhost", key.vhost)
	}
	if settings.acquisition != nil {
		options := *settings.acquisition
		options.Broker, options.Log = h.broker, log
		f.From, f.To = settings.shownURLs(), options.To.String()
		f.Flow, err = inflow.New(options)
	} else {
		options := *settings.distribution
		options.Broker, options.Users, options.Log = h.broker, h.users, log
		f.From, f.To = options.From.String(), settings.shownURLs()
		if to, ok := options.To.(*download.Config); ok {
			if f.Copies, err = to.Copies(options.Dir); err != nil {
				return nil, err
			}
		}
		f.Flow, err = outflow.New(options)
	}
	return &builtFlow{Flow: f, settings: settings}, err
}

func (f *flowSettings) shownURLs() string {
	var shown []string
	for _, end := range f.endpoints() {
		for _, u := range flow.URLs(end) {
			_, secret := f.own.traitsOf(u.Scheme)
			shown = append(shown, flow.ShownURL(u, secret))
		}
	}
	return strings.Join(shown, " ")
}

// stopFlowsOutside stops the running flows that are not among keep.
func (h *Hub) stopFlowsOutside(keep map[flowKey]*builtFlow) {
	var stopping sync.WaitGroup
	for key, f := range h.flows {
		if keep[key] == f {
			continue
		}
		stopping.Go(func() {
			f.Stop()
			if f.permit != nil {
				f.permit.forget(f)
			}
		})
	}
	stopping.Wait()
}

func (f *flowSettings) stopped() bool {
	if f.acquisition != nil {
		return f.acquisition.Settings.Stopped
	}
	return f.distribution.Settings.Stopped
}

// retireFlows lets those of the old flows that have been removed, and not renamed, tidy up at their far ends. It needs mu.
func (h *Hub) retireFlows(old, next map[flowKey]*builtFlow) {
	inUse := map[flowKey]bool{}
	for key, f := range next {
		inUse[flowKey{key.vhost, f.ID()}] = true
	}
	var retiring sync.WaitGroup
	for key, f := range old {
		// A new flow that has no ID yet may turn out to be this one.
		taken := inUse[flowKey{key.vhost, f.ID()}] || inUse[flowKey{key.vhost, ""}]
		servedHere := f.permit != nil && f.permit == h.permitFor(key.vhost)
		if servedHere && f.Removed != nil && !taken {
			retiring.Go(f.Removed)
		}
	}
	retiring.Wait()
}
