package manage

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/rekey"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/internal/api"
)

const maxKeyDestinations = 100

// Reencrypt returns the job that stores each message of a virtual host under the key that its destination now has.
// key, unless it is "", is for the encrypted messages whose destination no longer has one.
func (o *Operator) Reencrypt(vhost, key string) (Job, error) {
	if err := o.needAdmin(); err != nil {
		return nil, err
	}
	return func(ctx context.Context, progress Progress) (api.MessagesChanged, error) {
		changed, err := o.hub.Core.Reencrypt(ctx, vhost, key, progress)
		if err == nil || changed.Messages > 0 {
			o.recordChange("reencrypt", vhost, "", fmt.Sprintf("messages: %d", changed.Messages))
		}
		return api.MessagesChanged{Messages: changed.Messages, Bytes: changed.Bytes, Left: changed.Left}, err
	}, nil
}

// Encryption lists the keys, and counts the messages that need each by reading them all.
func (o *Operator) Encryption(ctx context.Context, vhost string) (api.Encryption, error) {
	if err := o.needMonitor(); err != nil {
		return api.Encryption{}, err
	}
	count, err := o.hub.Core.Encryption(ctx, vhost)
	if err != nil {
		return api.Encryption{}, err
	}
	elsewhere, err := o.hub.Control.KeyUsesOutside(ctx, vhost)
	if err != nil {
		return api.Encryption{}, err
	}
	destinations := map[string][]string{} // by the name of their key
	for d := range o.hub.Core.Destinations(vhost, message.Destination{}) {
		if !d.Temporary && len(destinations[d.Encrypt]) < maxKeyDestinations {
			destinations[d.Encrypt] = append(destinations[d.Encrypt], d.Destination.String())
		}
	}
	result := api.Encryption{Keys: []api.Key{}, Clear: count.Clear, Stale: count.Stale}
	for _, use := range count.Keys {
		users := use.Settings
		if !use.Missing {
			users = slices.Concat(users, destinations[use.Name])
		}
		result.Keys = append(result.Keys, describeKey(use, users))
	}
	for _, other := range slices.Sorted(maps.Keys(elsewhere)) {
		for _, use := range elsewhere[other] {
			result.Keys = withUseIn(result.Keys, other, use)
		}
	}
	for i := range result.Keys {
		result.Keys[i].State = keyState(result.Keys[i])
	}
	return result, nil
}

func describeKey(use rekey.KeyUse, users []string) api.Key {
	users = slices.Compact(slices.Sorted(slices.Values(users)))
	key := api.Key{
		Name: use.Name, Missing: use.Missing, Messages: use.Messages,
		Destinations: append([]string{}, users[:min(len(users), maxKeyDestinations)]...), Elsewhere: []api.KeyElsewhere{},
	}
	if use.ID != (seal.ID{}) {
		key.ID = use.ID.String()
	}
	return key
}

// withUseIn adds what another virtual host needs. keys has all that are configured, so any other is missing.
func withUseIn(keys []api.Key, vhost string, use rekey.KeyUse) []api.Key {
	if use.Messages == 0 && len(use.Settings) == 0 {
		return keys
	}
	wanted := describeKey(rekey.KeyUse{ID: use.ID, Name: use.Name, Missing: true}, nil)
	i := slices.IndexFunc(keys, func(key api.Key) bool { return key.ID != "" && key.ID == wanted.ID })
	if i < 0 {
		i, keys = len(keys), append(keys, wanted)
	}
	keys[i].Elsewhere = append(keys[i].Elsewhere, api.KeyElsewhere{VHost: vhost, Messages: use.Messages})
	return keys
}

func keyState(key api.Key) string {
	switch {
	case key.Missing:
		return "missing"
	case len(key.Destinations) > 0:
		return "current"
	case key.Messages > 0 || len(key.Elsewhere) > 0:
		return "needed"
	}
	return "idle"
}
