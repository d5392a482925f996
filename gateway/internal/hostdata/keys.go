package hostdata

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/rekey"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

// CheckRemovedKeys refuses a configuration that drops or replaces a key which messages need, or
// drops the name by which a channel's owner has chosen one. It needs the hub's lock.
func (r *Reader) CheckRemovedKeys(old, next *spec.Config) error {
	removed, renamed := map[seal.ID]string{}, false
	for name, key := range old.Keys {
		removed[key.ID()], renamed = name, renamed || next.Keys[name] == nil
	}
	for _, key := range next.Keys {
		delete(removed, key.ID())
	}
	if len(removed) == 0 && !renamed {
		return nil
	}
	vhosts := []string{naming.DefaultHost} // which has the channels
	if len(removed) > 0 {
		vhosts = r.vhostsWithData()
	}
	for _, vhost := range vhosts {
		uses, err := r.keyUses(r.life, vhost)
		if err != nil {
			return fmt.Errorf("encryption_keys: cannot tell whether the virtual host %q needs a key that is to go: %w", vhost, err)
		}
		for _, use := range uses {
			switch name, goes := removed[use.ID]; {
			case goes && use.Messages > 0:
				advice := "until sluice key reencrypt has freed it"
				if !r.Core.HasHost(vhost) {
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

// vhostsWithData returns those that the configuration names, and those whose data is only kept. It needs the hub's lock.
func (r *Reader) vhostsWithData() []string {
	var names []string
	if r.Cluster != nil {
		names = slices.Collect(maps.Keys(r.Cluster.ReplicaHolders()))
	} else {
		names = r.Store.Hosts()
	}
	names = append(names, r.VHosts()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// KeyUsesOutside returns the keys that each virtual host but one needs.
func (r *Reader) KeyUsesOutside(ctx context.Context, except string) (map[string][]rekey.KeyUse, error) {
	r.Lock.Lock()
	vhosts := r.vhostsWithData()
	r.Lock.Unlock()
	all := map[string][]rekey.KeyUse{}
	for _, vhost := range slices.DeleteFunc(vhosts, func(name string) bool { return name == except }) {
		uses, err := r.keyUsesTakingLock(ctx, vhost)
		if err != nil {
			return nil, fmt.Errorf("cannot tell which keys the virtual host %q needs: %w", vhost, err)
		}
		all[vhost] = uses
	}
	return all, nil
}

// keyUsesTakingLock takes the hub's lock only for a journal that it has to open itself.
func (r *Reader) keyUsesTakingLock(ctx context.Context, vhost string) ([]rekey.KeyUse, error) {
	switch {
	case r.Cluster != nil:
	case r.Core.HasHost(vhost):
		count, err := r.Core.Encryption(ctx, vhost)
		return count.Keys, err
	default:
		r.Lock.Lock()
		defer r.Lock.Unlock()
	}
	return r.keyUses(ctx, vhost)
}

const keysMethod peer.Method[string, []rekey.KeyUse] = "hub.keys"

// keyUses asks the node that has the virtual host, since any node may have to serve it next.
// On a single node it needs the hub's lock, for a journal that the broker has not opened.
func (r *Reader) keyUses(ctx context.Context, vhost string) ([]rekey.KeyUse, error) {
	if r.Cluster != nil {
		node, _ := r.Cluster.Serving(vhost)
		if node == "" {
			node = r.Cluster.ReplicaHolders()[vhost]
		}
		if node != "" && node != r.Cluster.Name() {
			return keysMethod.Call(ctx, r.Cluster.Network(), node, vhost)
		}
	}
	return r.keyUsesHere(ctx, vhost)
}

func (r *Reader) serveKeyUses(vhost string) ([]rekey.KeyUse, error) {
	return r.keyUsesHere(r.life, vhost)
}

func (r *Reader) keyUsesHere(ctx context.Context, vhost string) (_ []rekey.KeyUse, err error) {
	if r.Core.HasHost(vhost) {
		count, err := r.Core.Encryption(ctx, vhost)
		return count.Keys, err
	}
	var log journal.Log
	if r.Cluster != nil {
		log, err = r.Cluster.ReadReplica(ctx, vhost)
	} else {
		log, err = r.Store.Log(vhost)
	}
	if err != nil {
		return nil, err
	}
	return r.Core.KeptKeyUses(ctx, vhost, log)
}
