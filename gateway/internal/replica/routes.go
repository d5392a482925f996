package replica

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strconv"
)

// routeTLS returns the settings for both ends of a route. They refuse new routes while the disk is stalled.
func (r *Replica) routeTLS() *tls.Config {
	config := r.membership.TLS.Clone()
	if config == nil {
		return nil
	}
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		switch {
		case r.Stalled():
			return errors.New("this node's disk does not answer")
		case verify != nil:
			return verify(state)
		}
		return nil
	}
	return config
}

// RoutesFrom returns the far addresses of this node's routes with those nodes.
func (r *Replica) RoutesFrom(nodes []string) (addresses []string) {
	m := r.current.Load()
	if m.failure() != nil {
		return nil
	}
	routes, err := m.server.Routez(nil)
	if err != nil {
		return nil
	}
	for _, route := range routes.Routes {
		if slices.Contains(nodes, route.RemoteName) {
			addresses = append(addresses, net.JoinHostPort(route.IP, strconv.Itoa(route.Port)))
		}
	}
	return addresses
}
