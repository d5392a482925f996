package gateway

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/step"
)

// chains holds the steps that have been opened for a configuration.
type chains map[stepOwner][]openStep

type openStep struct {
	*broker.Link
	fingerprint [sha256.Size]byte
	maxSize     int64
}

// openChains returns c's chains. A step whose settings have not changed is the one
// that already runs.
func (h *Hub) openChains(c *Config) (chains, error) {
	opened := chains{}
	env := step.Env{MaxSize: c.settings.Limits.MaxMessageSize}
	for owner, list := range c.stepLists() {
		opened[owner] = []openStep{}
		for _, s := range list.steps {
			running := h.chains[owner]
			if i := slices.IndexFunc(running, func(o openStep) bool {
				return o.fingerprint == s.fingerprint && o.Name == s.Name && o.maxSize == env.MaxSize
			}); i >= 0 {
				opened[owner] = append(opened[owner], running[i])
				continue
			}
			env.Log = h.log.With("on", owner.name, "step", s.Name)
			made, err := s.own.Open(env)
			if err != nil {
				opened.closeOutside(h.chains, h.log)
				return nil, fmt.Errorf("step %s of %s: %w", s.Name, owner.name, err)
			}
			opened[owner] = append(opened[owner], openStep{s.link(made), s.fingerprint, env.MaxSize})
		}
	}
	return opened, nil
}

// closeOutside closes the steps that are not among keep.
func (c chains) closeOutside(keep chains, log *slog.Logger) {
	for owner, steps := range c {
		for _, s := range steps {
			if closer, ok := s.Step.(io.Closer); ok && !slices.Contains(keep[owner], s) {
				if err := closer.Close(); err != nil {
					log.Warn("a step did not close cleanly", "on", owner.name, "step", s.Name, "error", err)
				}
			}
		}
	}
}

// of returns nil if the owner has no list, and an empty chain for an empty one,
// which overrides a pattern's.
func (c chains) of(vhost, name string) broker.Chain {
	steps, found := c[stepOwner{vhost, name}]
	if !found {
		return nil
	}
	chain := broker.Chain{}
	for _, s := range steps {
		chain = append(chain, s.Link)
	}
	return chain
}
