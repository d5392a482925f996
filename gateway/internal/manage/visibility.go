package manage

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

func (o *Operator) maySeeVHost(vhost string) bool { return o.User.Monitor() || o.User.CanEnter(vhost) }

// needToSee fails unless the virtual host exists, and the caller may look into it.
func (o *Operator) needToSee(vhost string) error {
	switch {
	case !o.hub.Core.HasHost(vhost):
		return noVHost(vhost)
	case !o.maySeeVHost(vhost):
		return errorf(Forbidden, "user %q has no rights in the virtual host %q", o.User.Name(), vhost)
	}
	return nil
}

// eachVHost visits one virtual host, or with "" those that this node serves and the caller may see, by name.
func (o *Operator) eachVHost(vhost string, visit func(vhost string) error) error {
	if vhost != "" {
		if err := o.needToSee(vhost); err != nil {
			return err
		}
		return visit(vhost)
	}
	for _, host := range o.hub.Core.Summary().Hosts {
		if !o.maySeeVHost(host.Name) {
			continue
		}
		switch err := visit(host.Name); {
		case err == nil, !o.hub.Core.HasHost(host.Name): // it may have just been deleted
		case CodeOf(err) == NotFound:
			return errorf(Unavailable, "the virtual host %q is moving to another node", host.Name)
		default:
			return err
		}
	}
	return nil
}

// mayList reports whether the caller is shown a queue or an exchange of a virtual host that it may see.
// As on RabbitMQ, a user with permissions is shown all of them, but for the hub's own.
func (o *Operator) mayList(vhost string, d message.Destination) bool {
	_, builtIn := policy.BuiltInExchanges[d.Exchange]
	return builtIn || o.maySee(vhost, d) || o.User.Can(access.Create, vhost, d) || o.User.HasPermissions() && !naming.IsReserved(d.Key)
}
