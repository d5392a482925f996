package admin

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
)

type closeInput struct {
	InHub
	ID uint64 `path:"id"`
}

func (s *Server) registerClients(routes huma.API) {
	show(routes, "list-connections", "/connections", "List the connections, oldest first", func(c *call, in *InHub) ([]api.Connection, error) {
		all := []api.Connection{}
		for _, conn := range c.connections(*in) {
			all = append(all, api.Connection{
				ID: conn.ID, VHost: conn.Host, User: conn.User, Protocol: conn.Protocol, Remote: conn.Remote, ClientID: conn.ClientID, Node: c.nodeOf(conn),
				Internal: conn.Internal, Since: conn.Since, Sessions: conn.Sessions, Blocked: conn.Blocked,
				Producers: len(conn.Producers), Consumers: len(conn.Consumers),
			})
		}
		return all, c.needHost(in.VHost)
	})
	show(routes, "list-consumers", "/consumers", "List the consumers", func(c *call, in *InHub) ([]api.Consumer, error) {
		return consumersOf(c.connections(*in)), c.needHost(in.VHost)
	})
	show(routes, "list-producers", "/producers", "List what each connection has sent, by destination", func(c *call, in *InHub) ([]api.Producer, error) {
		return producersOf(c.connections(*in)), c.needHost(in.VHost)
	})
	manage(routes, huma.Operation{
		OperationID: "close-connection", Method: http.MethodDelete, Path: "/connections/{id}", Summary: "Close a connection, with its producers and consumers",
	}, s.closeConnection)
	manage(routes, huma.Operation{
		OperationID: "close-consumer", Method: http.MethodDelete, Path: "/consumers/{id}", Summary: "Cancel a consumer",
	}, s.closeConsumer)
}

func (c *call) connections(in InHub) []broker.ConnStatus {
	return slices.DeleteFunc(c.hub.Broker.Connections(), func(conn broker.ConnStatus) bool { return !in.covers(conn.Host) })
}

// nodeOf counts a flow's connection as having come in by the node that runs it.
func (c *call) nodeOf(conn broker.ConnStatus) string {
	if conn.Node == "" && c.peers != nil {
		return c.peers.Name()
	}
	return conn.Node
}

// nameOrNothing spells the zero destination as nothing.
func nameOrNothing(d message.Destination) string {
	if d == (message.Destination{}) {
		return ""
	}
	return d.String()
}

func consumersOf(connections []broker.ConnStatus) []api.Consumer {
	all := []api.Consumer{}
	for _, conn := range connections {
		for _, each := range conn.Consumers {
			all = append(all, api.Consumer{
				ID: each.ID, Connection: conn.ID, VHost: conn.Host, User: conn.User, Label: each.Label,
				Destination: each.Queue.String(), Source: nameOrNothing(each.Source), Selector: each.Selector,
				Prefetch: each.Prefetch, Unacknowledged: each.Unacknowledged, AutoAck: each.AutoAck, Browsing: each.Browsing, Standby: each.Standby,
			})
		}
	}
	return all
}

func producersOf(connections []broker.ConnStatus) []api.Producer {
	all := []api.Producer{}
	for _, conn := range connections {
		for _, each := range conn.Producers {
			all = append(all, api.Producer{
				Connection: conn.ID, VHost: conn.Host, User: conn.User, Destination: nameOrNothing(each.Destination), Messages: each.Messages, Last: each.Last,
			})
		}
	}
	return all
}

func (s *Server) closeConnection(c *call, in *closeInput) (*struct{}, error) {
	for _, conn := range c.connections(in.InHub) {
		if conn.ID == in.ID && c.hub.Broker.Disconnect(in.ID, "an administrator closed the connection") {
			s.record(c, "close", conn.Host, fmt.Sprint("connection ", in.ID), fmt.Sprintf("of %s, over %s from %s", conn.User, conn.Protocol, conn.Remote))
			return nil, nil
		}
	}
	return nil, Refuse(http.StatusNotFound, "there is no connection %d", in.ID)
}

func (s *Server) closeConsumer(c *call, in *closeInput) (*struct{}, error) {
	for _, each := range consumersOf(c.connections(in.InHub)) {
		if each.ID == in.ID && c.hub.Broker.CancelConsumer(in.ID, "an administrator cancelled the consumer") {
			s.record(c, "close", each.VHost, fmt.Sprint("consumer ", in.ID), fmt.Sprintf("of %s, on %s", each.User, each.Destination))
			return nil, nil
		}
	}
	return nil, Refuse(http.StatusNotFound, "there is no consumer %d", in.ID)
}
