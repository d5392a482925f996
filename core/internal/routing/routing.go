// Package routing finds the queues that a message goes to: through exchanges and their bindings, a topic's
// ancestors and aliases, and subscriptions' selectors. It stops where steps or a delay have to come first. It
// runs no step and stores nothing. Unless it says otherwise, all of it needs the virtual host's lock.
package routing

import (
	"slices"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/selector"
)

// A Queue is the broker's own type for one, to which bindings lead.
type Queue interface {
	comparable
	topology.Queue
	// HasDeclaredExchange reports whether a client has named its dead-letter exchange.
	HasDeclaredExchange() bool
}

// A Namespace has topics whose recipients it chooses itself.
type Namespace[Q Queue] interface {
	// Broadcasts reports whether d, which is in the namespace, is such a topic.
	Broadcasts(d message.Destination) bool
	// AppendRecipients adds the queues that get a message for such a topic.
	AppendRecipients(queues []Q, m *message.Message) []Q
}

// A Pass says where one routing of a message begins, and what earlier ones have done.
type Pass[Q Queue] struct {
	// Keys, if there are any, take the place of the message's own routing key.
	Keys []string
	// Broadcasts is set if the message goes to the namespace's recipients where it meets one of its topics.
	Broadcasts bool
	// StoppedBy names the chain that made a dead letter of it, which does not run on the letter.
	StoppedBy string

	// Routing begins at the message's destination, unless one of these is set.
	StepTopic *StepTopic
	Exchange  *topology.Exchange
	Queue     Q
	// Queues and Topics are what earlier passes have reached.
	Queues []Q
	Topics []string
}

// IsAhead reports whether a message on this pass has yet to pass a destination's chain.
func (p *Pass[Q]) IsAhead(chain pipeline.NamedChain, m *message.Message) bool {
	return len(chain.Steps) > 0 && chain.Name != p.StoppedBy && !annotation.HasPassed(m, chain.Name)
}

// Routes are where one pass takes a message.
type Routes[Q Queue] struct {
	// Queues has each once. Undecided are those among them whose selector could not be decided.
	Queues, Undecided []Q
	// Topics are those that the message has come through, a child before its parent.
	Topics     []string
	StepTopics []StepTopic
	// Delays are the delayed exchanges that hold it back.
	Delays []*topology.Exchange
	// SlowSelectors are the costly ones that have no verdict yet. If there are any, get their Verdicts and route again.
	SlowSelectors []*selector.Selector
	// ByHeaders is set if it has met bindings that go by a message's properties.
	ByHeaders bool
}

// Clone returns routes that outlast the next routing.
func (r *Routes[Q]) Clone() Routes[Q] {
	return Routes[Q]{
		slices.Clone(r.Queues), slices.Clone(r.Undecided), slices.Clone(r.Topics), slices.Clone(r.StepTopics),
		slices.Clone(r.Delays), slices.Clone(r.SlowSelectors), r.ByHeaders,
	}
}

// A StepTopic is a topic whose steps a message has to pass before it goes on to that topic's subscribers.
type StepTopic struct {
	Topic   string
	key     string // the routing key, which names the topic or a descendant
	matched bool   // a binding has matched on the way here
}

// A Sender is the connection that a message comes from. A subscription may leave out its own connection's messages.
type Sender struct {
	Connection uint64
	ClientID   string
}

// A Router routes in one virtual host. The Routes that it returns are good until its next routing.
type Router[Q Queue] struct {
	topology  *topology.Topology
	config    *policy.Host
	keys      *encryption.Keys
	queues    map[string]Q
	namespace Namespace[Q]

	// The rest is of the current routing.
	round  uint64 // marks the exchanges and the queues that it has reached
	found  Routes[Q]
	pass   *Pass[Q]
	sender *Sender
	steps  bool // it stops at a topic's steps
	// everywhere looks for all that the message might reach, whatever selectors, steps and delays do.
	everywhere bool
	// anyHeaders takes every binding of an exchange that goes by headers, for a message that is not known yet.
	anyHeaders bool
	verdicts   Verdicts
	matches    []*topology.Binding
	subject    selector.Subject
}

// New returns a router. queues are by name, and it only reads them.
func New[Q Queue](t *topology.Topology, config *policy.Host, keys *encryption.Keys, queues map[string]Q, namespace Namespace[Q]) Router[Q] {
	return Router[Q]{topology: t, config: config, keys: keys, queues: queues, namespace: namespace}
}

// Route takes a message along one pass. With steps it stops at a topic whose steps are ahead. from and known may be nil.
func (r *Router[Q]) Route(m *message.Message, pass *Pass[Q], from *Sender, steps bool, known Verdicts) *Routes[Q] {
	r.pass, r.sender, r.steps, r.everywhere, r.anyHeaders, r.verdicts = pass, from, steps, false, false, known
	return r.run(m)
}

// Reachable returns all that a message might get to, whatever selectors, steps and delays do. keys are as
// in a Pass. It begins at the exchange from, or if that is nil at the message's destination.
func (r *Router[Q]) Reachable(m *message.Message, from *topology.Exchange, keys []string) *Routes[Q] {
	r.pass, r.sender, r.steps, r.everywhere, r.anyHeaders, r.verdicts = &Pass[Q]{Exchange: from, Keys: keys}, nil, false, true, false, nil
	return r.run(m)
}

// ReachableByAny returns all that any message to a destination might get to.
func (r *Router[Q]) ReachableByAny(to message.Destination) *Routes[Q] {
	r.pass, r.sender, r.steps, r.everywhere, r.anyHeaders, r.verdicts = &Pass[Q]{}, nil, false, true, true, nil
	return r.run(&message.Message{Destination: to})
}
