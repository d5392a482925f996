package manage

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
)

var (
	connectionsFanOut = newList("hub.connections", (*Operator).localConnections)
	consumersFanOut   = newList("hub.consumers", func(o *Operator, vhost string) []api.Consumer { return consumersOf(o.hub.connections(vhost)) })
	producersFanOut   = newList("hub.producers", func(o *Operator, vhost string) []api.Producer { return producersOf(o.hub.connections(vhost)) })
)

// Connections lists those of one virtual host, or with "" of the whole hub, oldest first.
func (o *Operator) Connections(ctx context.Context, vhost string) ([]api.Connection, error) {
	all, err := connectionsFanOut.read(ctx, o, vhost)
	slices.SortStableFunc(all, func(a, b api.Connection) int { return a.Since.Compare(b.Since) })
	return all, err
}

// Consumers lists those of one virtual host, or with "" of the whole hub.
func (o *Operator) Consumers(ctx context.Context, vhost string) ([]api.Consumer, error) {
	return consumersFanOut.read(ctx, o, vhost)
}

// Producers lists what each connection has sent, in one virtual host or with "" in the whole hub.
func (o *Operator) Producers(ctx context.Context, vhost string) ([]api.Producer, error) {
	return producersFanOut.read(ctx, o, vhost)
}

// LocateConnection returns the virtual host on whose node to close a connection, or "" if there is no such connection.
func (o *Operator) LocateConnection(ctx context.Context, id uint64) (string, error) {
	return connectionsFanOut.locate(ctx, o, "connections", func(c api.Connection) (string, bool) { return c.VHost, c.ID == id })
}

// LocateConsumer is LocateConnection for a consumer.
func (o *Operator) LocateConsumer(ctx context.Context, id uint64) (string, error) {
	return consumersFanOut.locate(ctx, o, "consumers", func(c api.Consumer) (string, bool) { return c.VHost, c.ID == id })
}

// CloseConnection closes one of this node's connections. vhost may be "".
func (o *Operator) CloseConnection(vhost string, id uint64) error {
	if err := o.needAdmin(); err != nil {
		return err
	}
	all := o.hub.connections(vhost)
	if i := slices.IndexFunc(all, func(conn inspect.ConnStatus) bool { return conn.ID == id }); i >= 0 {
		conn, closed := all[i], o.hub.Core.Disconnect(id, "an administrator closed the connection")
		if closed {
			o.recordChange("close", conn.Host, fmt.Sprint("connection ", id), fmt.Sprintf("of %s, over %s from %s", conn.User, conn.Protocol, conn.Remote))
			return nil
		}
	}
	return errorf(NotFound, "there is no connection %d", id)
}

// CancelConsumer cancels one of this node's consumers. vhost may be "".
func (o *Operator) CancelConsumer(vhost string, id uint64) error {
	if err := o.needAdmin(); err != nil {
		return err
	}
	all := consumersOf(o.hub.connections(vhost))
	if i := slices.IndexFunc(all, func(each api.Consumer) bool { return each.ID == id }); i >= 0 {
		consumer, cancelled := all[i], o.hub.Core.CancelConsumer(id, "an administrator cancelled the consumer")
		if cancelled {
			o.recordChange("close", consumer.VHost, fmt.Sprint("consumer ", id), fmt.Sprintf("of %s, on %s", consumer.User, consumer.Destination))
			return nil
		}
	}
	return errorf(NotFound, "there is no consumer %d", id)
}

func (h *Hub) connections(vhost string) []inspect.ConnStatus {
	return slices.DeleteFunc(h.Core.Connections(), func(conn inspect.ConnStatus) bool { return !covers(vhost, conn.Host) })
}

// clientConnections leaves out those of the hub's own flows.
func (h *Hub) clientConnections() []inspect.ConnStatus {
	return slices.DeleteFunc(h.Core.Connections(), func(conn inspect.ConnStatus) bool { return conn.Internal })
}

func (o *Operator) localConnections(vhost string) []api.Connection {
	// A flow's connection counts as having come in by the node that runs it.
	here := ""
	if network := o.manager.Network(); network != nil {
		here = network.Name()
	}
	all := []api.Connection{}
	for _, conn := range o.hub.connections(vhost) {
		all = append(all, api.Connection{
			ID: conn.ID, VHost: conn.Host, User: conn.User, Protocol: conn.Protocol, Remote: conn.Remote, ClientID: conn.ClientID, Node: cmp.Or(conn.Node, here),
			Internal: conn.Internal, Since: conn.Since, Sessions: len(conn.Sessions), Blocked: conn.Blocked,
			Producers: len(conn.Producers), Consumers: len(conn.Consumers),
		})
	}
	return all
}

// nameOrEmpty spells the zero destination as nothing.
func nameOrEmpty(d message.Destination) string {
	if d == (message.Destination{}) {
		return ""
	}
	return d.String()
}

func consumersOf(connections []inspect.ConnStatus) []api.Consumer {
	all := []api.Consumer{}
	for _, conn := range connections {
		for _, each := range conn.Consumers {
			all = append(all, api.Consumer{
				ID: each.ID, Connection: conn.ID, VHost: conn.Host, User: conn.User, Label: each.Label,
				Destination: each.Queue.String(), Source: nameOrEmpty(each.Source), Selector: each.Selector,
				Prefetch: each.Prefetch, Unacknowledged: each.Unacknowledged, AutoAck: each.AutoAck, Browsing: each.Browsing, Standby: each.Standby,
				Reader: (*api.Reader)(each.Reader),
			})
		}
	}
	return all
}

func producersOf(connections []inspect.ConnStatus) []api.Producer {
	all := []api.Producer{}
	for _, conn := range connections {
		for _, each := range conn.Producers {
			all = append(all, api.Producer{
				Connection: conn.ID, VHost: conn.Host, User: conn.User, Destination: nameOrEmpty(each.Destination), Messages: each.Messages, Last: each.Last,
			})
		}
	}
	return all
}
