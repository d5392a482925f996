package admin

import (
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/admin/api"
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
		Description: "Messages keep their ids and their order, and traffic goes on. Left counts those that cannot be decrypted.",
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

func countEncryption(c *call, in *InVHost) (api.Encryption, error) {
	count, err := c.hub.Broker.Encryption(c.request.Context(), in.VHost)
	users := map[string][]string{}
	for _, host := range c.hub.Broker.Status().Hosts {
		for _, d := range host.Destinations {
			if host.Name == in.VHost && !d.Temporary && len(users[d.Encrypt]) < maxKeyDestinations {
				users[d.Encrypt] = append(users[d.Encrypt], d.Destination.String())
			}
		}
	}
	shown := api.Encryption{Keys: []api.Key{}, Clear: count.Clear, Stale: count.Stale}
	for _, use := range count.Keys {
		key := api.Key{Name: use.Name, ID: use.ID.String(), Missing: use.Missing, Messages: use.Messages, Destinations: []string{}}
		if !use.Missing {
			key.Destinations = append(key.Destinations, users[use.Name]...)
		}
		shown.Keys = append(shown.Keys, key)
	}
	return shown, err
}
