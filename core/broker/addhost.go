package broker

import (
	"fmt"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// AddHost is Configure for one new virtual host. It leaves the others alone.
func (b *Broker) AddHost(name string, config policy.HostConfig) error {
	b.changing.Lock()
	defer b.changing.Unlock()
	if err := b.config.AddHost(name, config); err != nil {
		return err
	}
	var h *host
	if !b.options.Placed {
		var err error
		h, err = b.openHost(name, b.config)
		if err != nil {
			delete(b.config.Hosts, name)
			return fmt.Errorf("virtual host %q: %w", name, err)
		}
	}
	b.mu.Lock()
	b.named[name] = true
	if h != nil {
		b.hosts[name] = h
	}
	b.mu.Unlock()
	b.measureVolume()
	return nil
}

// RemoveHost closes a virtual host other than the default one, and keeps its data.
func (b *Broker) RemoveHost(name string) {
	b.changing.Lock()
	defer b.changing.Unlock()
	delete(b.config.Hosts, name)
	b.mu.Lock()
	h := b.hosts[name]
	delete(b.hosts, name)
	delete(b.named, name)
	b.mu.Unlock()
	if h == nil {
		return
	}
	if err := h.close(refusal.New(refusal.Unavailable, "virtual host %q has been removed", name)); err != nil {
		h.log.Error("the removed virtual host did not close cleanly", "error", err)
	}
}
