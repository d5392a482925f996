package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

// checkRetired refuses a configuration that drops or replaces a key which messages need, or
// drops the name by which a channel's owner has chosen one. It needs mu.
func (h *Hub) checkRetired(old, next *spec.Set) error {
	retired, renamed := map[seal.ID]string{}, false
	for name, key := range old.Keys {
		retired[key.ID()], renamed = name, renamed || next.Keys[name] == nil
	}
	for _, key := range next.Keys {
		delete(retired, key.ID())
	}
	if len(retired) == 0 && !renamed {
		return nil
	}
	vhosts := []string{broker.DefaultHost} // which has the channels
	if len(retired) > 0 {
		vhosts = h.vhostsWithData()
	}
	for _, vhost := range vhosts {
		uses, err := h.keyUses(h.serving, vhost)
		if err != nil {
			return fmt.Errorf("encryption_keys: cannot tell whether the virtual host %q needs a key that is to go: %w", vhost, err)
		}
		for _, use := range uses {
			switch name, goes := retired[use.ID]; {
			case goes && use.Messages > 0:
				advice := "until sluice key reencrypt has freed it"
				if !h.broker.HasHost(vhost) {
					advice = "or name that virtual host again and free the key there with sluice key reencrypt"
				}
				return fmt.Errorf("encryption_keys: the key that is now named %s is needed by %s in the virtual host %q; keep it, under any name, %s",
					name, english.Plural(use.Messages, "message", ""), vhost, advice)
			case len(use.Channels) > 0 && !use.Missing && next.Keys[use.Name] == nil:
				return fmt.Errorf("encryption_keys: the key %s is needed by %s, such as %q; keep it under that name until their settings name another",
					use.Name, english.Plural(len(use.Channels), "channel", ""), use.Channels[0])
			}
		}
	}
	return nil
}

// vhostsWithData returns those that the configuration names, and those whose data is only kept. It needs mu.
func (h *Hub) vhostsWithData() []string {
	var names []string
	if h.cluster != nil {
		names = slices.Collect(maps.Keys(h.cluster.ReplicaHolders()))
	} else {
		names = h.store.Hosts()
	}
	names = append(names, h.active.Load().VHosts()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// KeyUsesOutside implements manage.Control.
func (h control) KeyUsesOutside(ctx context.Context, except string) (map[string][]broker.KeyUse, error) {
	h.mu.Lock()
	vhosts := h.vhostsWithData()
	h.mu.Unlock()
	all := map[string][]broker.KeyUse{}
	for _, vhost := range slices.DeleteFunc(vhosts, func(name string) bool { return name == except }) {
		uses, err := h.keyUsesUnlocked(ctx, vhost)
		if err != nil {
			return nil, fmt.Errorf("cannot tell which keys the virtual host %q needs: %w", vhost, err)
		}
		all[vhost] = uses
	}
	return all, nil
}

// keyUsesUnlocked takes mu only for a journal that it has to open itself.
func (h *Hub) keyUsesUnlocked(ctx context.Context, vhost string) ([]broker.KeyUse, error) {
	switch {
	case h.cluster != nil:
	case h.broker.HasHost(vhost):
		count, err := h.broker.Encryption(ctx, vhost)
		return count.Keys, err
	default:
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	return h.keyUses(ctx, vhost)
}

const keysMethod peer.Method[string, []broker.KeyUse] = "hub.keys"

// keyUses asks the node that has the virtual host, since any node may have to serve it next.
// On a single node it needs mu, so that no reload opens a journal that it is reading.
func (h *Hub) keyUses(ctx context.Context, vhost string) ([]broker.KeyUse, error) {
	if h.cluster != nil {
		node, _ := h.cluster.Serving(vhost)
		if node == "" {
			node = h.cluster.ReplicaHolders()[vhost]
		}
		if node != "" && node != h.cluster.Name() {
			return keysMethod.Call(ctx, h.cluster.Network(), node, vhost)
		}
	}
	return h.keyUsesHere(ctx, vhost)
}

func (h *Hub) ownKeyUses(vhost string) ([]broker.KeyUse, error) {
	return h.keyUsesHere(h.serving, vhost)
}

func (h *Hub) keyUsesHere(ctx context.Context, vhost string) (_ []broker.KeyUse, err error) {
	if h.broker.HasHost(vhost) {
		count, err := h.broker.Encryption(ctx, vhost)
		return count.Keys, err
	}
	var log journal.Log
	if h.cluster != nil {
		log, err = h.cluster.ReadReplica(ctx, vhost)
	} else {
		log, err = h.store.Log(vhost)
	}
	if err != nil {
		return nil, err
	}
	return h.broker.KeptKeyUses(ctx, vhost, log)
}
