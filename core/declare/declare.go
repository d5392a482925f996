// Package declare is the rules by which a client makes and finds queues, exchanges, bindings and
// subscriptions: AMQP's declares, a queue's first use, JMS's named subscriptions and STOMP's queue headers.
// It touches no message and no consumer. All of it needs the virtual host's lock. It is not API.
package declare

import (
	"github.com/sluicemq/sluice/core/internal/rights"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// A Client declares for one connection. Its methods keep no reference to what they are given.
type Client struct {
	VirtualHost string
	Config      *policy.Host
	Topology    *topology.Topology
	Journal     *journal.Journal
	Queues      Queues

	Rights     *rights.Checker
	Connection uint64
	ClientID   string
	// Declares is set for AMQP, where no queue comes into being on use.
	Declares bool
	// Flow is set for the hub's own flows.
	Flow bool

	temporary map[message.Destination]message.Destination // by the private name
}

// Queues are those of the virtual host, as one connection sees them.
type Queues interface {
	// Find returns the queue of a name, or nil. The other methods take only what it returns.
	Find(name string) *topology.Node
	Add(policy.Definition) *topology.Node
	Delete(*topology.Node)
	// Redefine follows a change of a queue's definition, and gives it that source.
	Redefine(q *topology.Node, source message.Destination)
	// Touch notes that a queue is in use.
	Touch(*topology.Node)
	// Target returns what a binding to the queue leads to.
	Target(*topology.Node) topology.Queue
	Consumers(*topology.Node) int
	Messages(*topology.Node) int
	IsFromFirstRelease(*topology.Node) bool

	// Quota returns the user's, or nil.
	Quota() *policy.Quota
	// CountTemporary counts the connection's temporary destinations, or those of all its user's connections.
	CountTemporary(ofUser bool) int
	// CheckNamespaceSubscription may refuse the user one more subscription to a namespace's topics.
	CheckNamespaceSubscription() error
}

// NoQueue is the refusal for one that is missing.
func (c *Client) NoQueue(name string) *refusal.Error {
	return refusal.New(refusal.NotFound, "no queue '%s' in vhost '%s'", name, c.VirtualHost)
}
