package admin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/internal/api"
)

const maxKeyDestinations = 100

type reencryptInput struct {
	InVHost
	WithProgress
	Key string `query:"key" maxLength:"40" doc:"The name of a key for the encrypted messages whose destination no longer has one. By default they stay as they are."`
}

func (s *Server) registerEncryption(routes huma.API) {
	show(routes, "count-encryption", "/encryption", "List the encryption keys, and count the messages that need each by reading them all", countEncryption)
	manage(routes, huma.Operation{
		OperationID: "reencrypt", Method: http.MethodPost, Path: "/encryption/reencrypt", Summary: "Store each message under the key that its destination now has",
		Description: "Messages keep their ids and their order, and traffic goes on. The journal is then written anew, which erases all older copies. Left counts those that cannot be decrypted.",
		Responses:   longResponses(routes),
	}, func(c *call, in *reencryptInput) (*huma.StreamResponse, error) {
		return in.answer(func(progress func(done, total int)) (api.MessagesChanged, error) {
			changed, err := c.hub.Broker.Reencrypt(c.request.Context(), in.VHost, in.Key, progress)
			if err == nil || changed.Messages > 0 {
				s.record(c, "reencrypt", in.VHost, "", fmt.Sprintf("messages: %d", changed.Messages))
			}
			return api.MessagesChanged{Messages: changed.Messages, Bytes: changed.Bytes, Left: changed.Left}, err
		}), nil
	})
}

// A KeyCounter says what needs the encryption keys.
type KeyCounter interface {
	// KeyUsesOutside covers every other virtual host that has data, named or not.
	KeyUsesOutside(ctx context.Context, vhost string) (map[string][]broker.KeyUse, error)
}

func countEncryption(c *call, in *InVHost) (api.Encryption, error) {
	count, err := c.hub.Broker.Encryption(c.request.Context(), in.VHost)
	if err != nil {
		return api.Encryption{}, err
	}
	elsewhere, err := c.hub.Control.KeyUsesOutside(c.request.Context(), in.VHost)
	if err != nil {
		return api.Encryption{}, err
	}
	live := map[string][]string{}
	for _, host := range c.hub.Broker.Status().Hosts {
		for _, d := range host.Destinations {
			if host.Name == in.VHost && !d.Temporary && len(live[d.Encrypt]) < maxKeyDestinations {
				live[d.Encrypt] = append(live[d.Encrypt], d.Destination.String())
			}
		}
	}
	shown := api.Encryption{Keys: []api.Key{}, Clear: count.Clear, Stale: count.Stale}
	for _, use := range count.Keys {
		users := use.Settings
		if !use.Missing {
			users = slices.Concat(users, live[use.Name])
		}
		shown.Keys = append(shown.Keys, shownKey(use, users))
	}
	for _, vhost := range slices.Sorted(maps.Keys(elsewhere)) {
		for _, use := range elsewhere[vhost] {
			shown.Keys = withUseIn(shown.Keys, vhost, use)
		}
	}
	for i := range shown.Keys {
		shown.Keys[i].State = keyState(shown.Keys[i])
	}
	return shown, nil
}

func shownKey(use broker.KeyUse, users []string) api.Key {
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
func withUseIn(keys []api.Key, vhost string, use broker.KeyUse) []api.Key {
	if use.Messages == 0 && len(use.Settings) == 0 {
		return keys
	}
	wanted := shownKey(broker.KeyUse{ID: use.ID, Name: use.Name, Missing: true}, nil)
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
