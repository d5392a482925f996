package gateway

import (
	"maps"
	"slices"
	"sync"
)

// A flowPermit lets a virtual host's flows run in this process until it is revoked. It does
// without Hub.mu, which a change of definitions holds while it waits for a flow or for another
// node: a node that has lost its majority must stop its flows before a successor starts them.
type flowPermit struct {
	mu      sync.Mutex
	revoked bool
	started map[*builtFlow]bool
}

func newFlowPermit() *flowPermit { return &flowPermit{started: map[*builtFlow]bool{}} }

// start starts a flow, unless the permit has been revoked.
func (p *flowPermit) start(f *builtFlow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.revoked {
		p.started[f] = true
		f.Start()
	}
}

// forget lets go of a flow that has been stopped for good.
func (p *flowPermit) forget(f *builtFlow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.started, f)
}

// revoke returns when the flows have stopped.
func (p *flowPermit) revoke() {
	p.mu.Lock()
	p.revoked = true
	flows := slices.Collect(maps.Keys(p.started))
	p.mu.Unlock()
	var stopping sync.WaitGroup
	for _, f := range flows {
		stopping.Go(f.Stop)
	}
	stopping.Wait()
}

// flowPermits are those of the virtual hosts that a node of a cluster serves.
type flowPermits struct {
	mu      sync.Mutex
	current map[string]*flowPermit
	fresh   map[string]bool // granted, and their flows are yet to be started
	granted chan struct{}   // says that there are fresh ones
}

func newFlowPermits() *flowPermits {
	return &flowPermits{current: map[string]*flowPermit{}, fresh: map[string]bool{}, granted: make(chan struct{}, 1)}
}

func (all *flowPermits) of(vhost string) *flowPermit {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.current[vhost]
}

func (all *flowPermits) grant(vhost string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.current[vhost] != nil {
		return
	}
	all.current[vhost], all.fresh[vhost] = newFlowPermit(), true
	select {
	case all.granted <- struct{}{}:
	default:
	}
}

// withdraw returns the permit, if there is one, for the caller to revoke.
func (all *flowPermits) withdraw(vhost string) *flowPermit {
	all.mu.Lock()
	defer all.mu.Unlock()
	p := all.current[vhost]
	delete(all.current, vhost)
	return p
}

func (all *flowPermits) takeFresh() []string {
	all.mu.Lock()
	defer all.mu.Unlock()
	defer clear(all.fresh)
	return slices.Sorted(maps.Keys(all.fresh))
}
