package flows

import (
	"maps"
	"slices"
	"sync"
)

// A permit lets a virtual host's flows run in this process until it is revoked. It does
// without the hub's lock, which a change of definitions holds while it waits for a flow or for another
// node: a node that has lost its majority must stop its flows before a successor starts them.
type permit struct {
	mu      sync.Mutex
	revoked bool
	started map[*Flow]bool
}

func newPermit() *permit { return &permit{started: map[*Flow]bool{}} }

// start starts a flow, unless the permit has been revoked.
func (p *permit) start(f *Flow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.revoked {
		p.started[f] = true
		f.Start()
	}
}

// forget lets go of a flow that has been stopped for good.
func (p *permit) forget(f *Flow) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.started, f)
}

// revoke returns when the flows have stopped.
func (p *permit) revoke() {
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

// permits are those of the virtual hosts that this process serves.
type permits struct {
	// shared is for every virtual host of a single node, and is never revoked. In a cluster it is nil.
	shared *permit

	mu      sync.Mutex
	current map[string]*permit
	fresh   map[string]bool // granted, and their flows are yet to be started
	granted chan struct{}   // says that there are fresh ones
}

func newPermits(singleNode bool) *permits {
	all := &permits{current: map[string]*permit{}, fresh: map[string]bool{}, granted: make(chan struct{}, 1)}
	if singleNode {
		all.shared = newPermit()
	}
	return all
}

// of returns nil unless the virtual host is served here.
func (all *permits) of(vhost string) *permit {
	if all.shared != nil {
		return all.shared
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.current[vhost]
}

func (all *permits) grant(vhost string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.current[vhost] != nil {
		return
	}
	all.current[vhost], all.fresh[vhost] = newPermit(), true
	notify(all.granted)
}

// withdraw returns the permit, if there is one, for the caller to revoke.
func (all *permits) withdraw(vhost string) *permit {
	all.mu.Lock()
	defer all.mu.Unlock()
	p := all.current[vhost]
	delete(all.current, vhost)
	return p
}

func (all *permits) takeFresh() []string {
	all.mu.Lock()
	defer all.mu.Unlock()
	defer clear(all.fresh)
	return slices.Sorted(maps.Keys(all.fresh))
}
