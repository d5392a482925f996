package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
)

// Refuse returns an error that the API answers with that HTTP status.
func Refuse(status int, format string, args ...any) error {
	return huma.NewError(status, fmt.Sprintf(format, args...))
}

func (c *call) needAdmin() error {
	if !c.user.Admin() {
		return Refuse(http.StatusForbidden, "user %q is not an administrator", c.user.Name())
	}
	return nil
}

func (c *call) needMonitor() error {
	if !c.user.Monitor() {
		return Refuse(http.StatusForbidden, "user %q is neither administrator nor monitor", c.user.Name())
	}
	return nil
}

// seesUsers is false for a monitor that has permissions, to which RabbitMQ shows no users either.
func (c *call) seesUsers() bool { return c.user.Admin() || !c.user.HasPermissions() }

// aboutUsers are the routes that show users or their rights.
var aboutUsers = []string{"list-users", "get-user-definition", "get-group-definition", "list-changes"}

// needEveryMessage refuses an administrator whose rights leave out some queue.
func (c *call) needEveryMessage() error {
	for _, vhost := range c.hub.Definitions.VHosts() {
		if !c.user.CanReadAll(vhost) {
			return Refuse(http.StatusForbidden, "a backup holds every message, and user %q may not read all of the virtual host %q; that takes the pattern * or the permission .*", c.user.Name(), vhost)
		}
	}
	return nil
}

// needHost lets the empty name, which stands for all virtual hosts, pass.
func (c *call) needHost(vhost string) error {
	if vhost != "" && !c.hub.Broker.HasHost(vhost) {
		return Refuse(http.StatusNotFound, "there is no virtual host %q", vhost)
	}
	return nil
}

// InHub is embedded in the input of a route that concerns the whole hub unless it
// is given a virtual host.
type InHub struct {
	VHost string `query:"vhost" maxLength:"255" doc:"Only this virtual host; by default, all."`
}

func (in InHub) covers(vhost string) bool { return in.VHost == "" || in.VHost == vhost }

// show registers a route that only reads, for monitors and administrators.
func show[In, Out any](routes huma.API, id, path, summary string, read func(*call, *In) (Out, error)) {
	huma.Register(routes, huma.Operation{OperationID: id, Method: http.MethodGet, Path: path, Summary: summary},
		func(ctx context.Context, in *In) (*answer[Out], error) {
			c := callOf(ctx)
			if err := c.needMonitor(); err != nil {
				return nil, err
			}
			if !c.seesUsers() && slices.Contains(aboutUsers, id) {
				return nil, c.needAdmin()
			}
			body, err := read(c, in)
			return &answer[Out]{body}, problemOf(err)
		})
}

// manage registers a route for administrators.
func manage[In, Out any](routes huma.API, operation huma.Operation, do func(*call, *In) (*Out, error)) {
	huma.Register(routes, operation, func(ctx context.Context, in *In) (*Out, error) {
		c := callOf(ctx)
		if err := c.needAdmin(); err != nil {
			return nil, err
		}
		out, err := do(c, in)
		return out, problemOf(err)
	})
}

// durably runs do in a session of the caller's, and waits until its work is on disk.
// The session is one of the hub's own, so that a subscription which it changes keeps its messages.
func (c *call) durably(vhost string, do func(*broker.Session) error) error {
	return c.durablyAs(c.user, vhost, do)
}

// unbound returns the caller without the bounds of its rights, for pausing and for deleting a virtual host.
func (c *call) unbound() *access.User { return access.System(c.user.Name()) }

func (c *call) durablyAs(user *access.User, vhost string, do func(*broker.Session) error) error {
	conn, err := c.hub.Broker.Connect(broker.ConnOptions{Host: vhost, User: user, Protocol: "http", Remote: c.from.String(), Node: c.node(), Internal: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := do(conn.Session(0)); err != nil {
		return err
	}
	return conn.Sync()
}
