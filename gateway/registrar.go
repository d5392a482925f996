package gateway

import (
	"context"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/protocols/relay"
)

// The accounts that come from registrations are with the default virtual host. Other
// nodes ask for one when it is used, so a registration costs them nothing.
const registrarMethod peer.Method[string, string] = "hub.registrar"

// askRegistrar implements access.Registrar.
func (m *clusterNode) askRegistrar(ctx context.Context, name string) (passwordHash string, here bool, err error) {
	n := m.hub.cluster
	err = relay.TryServingNode(ctx, n, broker.DefaultHost, func(node string) (err error) {
		if here = node == n.Name(); !here {
			passwordHash, err = registrarMethod.Call(ctx, n.Network(), node, name)
		}
		return err
	})
	return passwordHash, here || m.Serves(broker.DefaultHost), err
}

func (m *clusterNode) serveRegistrar(name string) (string, error) {
	if !m.Serves(broker.DefaultHost) {
		return "", &broker.Error{Code: broker.Unavailable, Text: "the virtual host / has moved"}
	}
	if user := m.hub.users.Lookup(name); user != nil {
		return user.Registration(), nil
	}
	return "", nil
}
