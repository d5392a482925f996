package gateway

import (
	"context"

	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/protocols/relay"
)

// The accounts that come from registrations are with the default virtual host. Other
// nodes ask for one when it is used, so a registration costs them nothing.
const registrarMethod peer.Method[string, string] = "hub.registrar"

// askRegistrar implements access.Registrar.
func (h *Hub) askRegistrar(ctx context.Context, name string) (passwordHash string, here bool, err error) {
	n := h.cluster
	err = relay.TryServingNode(ctx, n, naming.DefaultHost, func(node string) (err error) {
		here = node == n.Name()
		if !here {
			passwordHash, err = registrarMethod.Call(ctx, n.Network(), node, name)
		}
		return err
	})
	return passwordHash, here || h.core.Serves(naming.DefaultHost), err
}

func (h *Hub) serveRegistrar(name string) (string, error) {
	if !h.core.Serves(naming.DefaultHost) {
		return "", &refusal.Error{Code: refusal.Unavailable, Text: "the virtual host / has moved"}
	}
	if user := h.users.Lookup(name); user != nil {
		return user.Registration(), nil
	}
	return "", nil
}
