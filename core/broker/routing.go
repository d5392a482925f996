package broker

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/internal/topology"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
)

// routes are where one pass takes a message.
type routes struct {
	// queues has each once. undecided are those among them whose selector could not be decided.
	queues, undecided []*Queue
	// topics are those that the message has come through, a child before its parent.
	topics     []string
	stepTopics []stepTopic
	delays     []*topology.Exchange
}

// A stepTopic is a topic whose steps a message has to pass before it goes on to that topic's subscribers.
type stepTopic struct {
	topic   string
	key     string // the routing key, which names the topic or a descendant
	matched bool   // a binding has matched on the way here
}

// isPlain reports whether the message has only to be put on the queues.
func (r *routes) isPlain(pass *routingPass) bool {
	return len(r.queues) > 0 && len(r.stepTopics)+len(r.delays)+len(r.undecided) == 0 && pass.origin.rules().limits != skipFullQueues &&
		!slices.ContainsFunc(r.queues, func(q *Queue) bool { return q.HasSteps() || q.HoldsDelayed() })
}

func (r *routes) clone() routes {
	return routes{slices.Clone(r.queues), slices.Clone(r.undecided), slices.Clone(r.topics), slices.Clone(r.stepTopics), slices.Clone(r.delays)}
}

// A routing is one search for a message's routes. A host has one, which each search uses again.
type routing struct {
	routes
	host   *host
	pass   *routingPass
	sender *Conn
	// everywhere looks for all that the message might reach, whatever selectors, steps and delays do.
	everywhere bool
	// anyHeaders takes every binding of a headers exchange, for a message that is not known yet.
	anyHeaders bool
	// verdicts are those of costly selectors, and slowSelectors the costly ones that have none yet.
	verdicts      verdicts
	slowSelectors []*selector.Selector

	matches []*topology.Binding
}

// newRouting returns one whose results are good until the next.
func (h *host) newRouting(pass *routingPass, sender *Conn) *routing {
	r := &h.routing
	r.queues, r.undecided, r.topics, r.stepTopics, r.delays = r.queues[:0], r.undecided[:0], r.topics[:0], r.stepTopics[:0], r.delays[:0]
	r.host, r.pass, r.sender, r.everywhere, r.anyHeaders, r.verdicts, r.slowSelectors = h, pass, sender, false, false, nil, nil
	return r
}

// reachable returns all that a message might get to.
func (h *host) reachable(m *message.Message, keys ...string) *routes {
	r := h.newRouting(&routingPass{keys: keys}, nil)
	r.everywhere = true
	r.run(m)
	return &r.routes
}

// reachableByAny returns all that any message to a destination might get to.
func (h *host) reachableByAny(to message.Destination) *routes {
	r := h.newRouting(&routingPass{}, nil)
	r.everywhere, r.anyHeaders = true, true
	r.run(&message.Message{Destination: to})
	return &r.routes
}

// findRoutes routes one pass. It lets go of the lock for costly selectors.
func (a *admission) findRoutes(m *message.Message, pass *routingPass) (*routes, error) {
	h := a.host
	var known verdicts
	for {
		r := h.newRouting(pass, a.sender())
		r.verdicts = known
		r.run(m)
		if pass.origin == fromDeadLetterExchange {
			r.queues = slices.DeleteFunc(r.queues, closesLoop(m))
		}
		if len(r.slowSelectors) == 0 {
			return &r.routes, nil
		}
		if a.holdLock {
			return nil, errNeedsUnlock
		}
		known = h.unlockAndMatchAll(r.slowSelectors, m, known)
		if err := a.ended(); err != nil {
			return nil, err
		}
	}
}

func (r *routing) run(m *message.Message) {
	h, pass := r.host, r.pass
	m = h.keys.WithDerived(m)
	h.round++
	for _, q := range pass.queues {
		q.routedRound = h.round
	}
	switch {
	case pass.queue != nil:
		r.add(pass.queue)
	case pass.stepTopic != nil:
		x := h.topology.Exchanges[message.TopicExchange]
		x.Round = h.round
		matched := r.throughTopics(x, m, *pass.stepTopic)
		if !matched {
			r.alternate(x, m)
		}
	case pass.exchange != nil:
		r.through(pass.exchange, m)
	case !m.Destination.IsQueue():
		r.through(h.topology.Exchanges[m.Destination.Exchange], m)
	case len(pass.keys) == 0:
		r.add(h.queues[m.Destination.Key])
	default:
		for _, name := range pass.keys {
			r.add(h.queues[name])
		}
	}
}

// add reports whether q, which may be nil, is new among the routes.
func (r *routing) add(q *Queue) bool {
	if q == nil || q.routedRound == r.host.round {
		return false
	}
	q.routedRound = r.host.round
	r.queues = append(r.queues, q)
	return true
}

// through routes a message in one exchange and those that it leads to. Each is
// entered once, which ends any loop.
func (r *routing) through(x *topology.Exchange, m *message.Message) {
	if x == nil || x.Round == r.host.round {
		return
	}
	x.Round = r.host.round
	if x.Delayed && !r.everywhere && rewrite.DelayOf(m) > 0 {
		r.delays = append(r.delays, x)
		return
	}
	matched := false
	if len(r.pass.keys) == 0 {
		matched = r.byKey(x, m, m.Destination.Key)
	}
	for _, key := range r.pass.keys {
		matched = r.byKey(x, m, key) || matched
	}
	if !matched {
		r.alternate(x, m)
	}
}

func (r *routing) alternate(x *topology.Exchange, m *message.Message) {
	r.through(r.host.topology.Exchanges[x.Alternate], m)
}

// byKey follows the bindings that a key matches, and reports whether there are any.
func (r *routing) byKey(x *topology.Exchange, m *message.Message, key string) bool {
	if x.Name != message.TopicExchange {
		return r.follow(x, m, key, key)
	}
	// A message that has come from another exchange must not pose as a broadcast.
	if r.host.broadcasts(message.Topic(key)) && m.Destination != message.Topic(key) {
		return false
	}
	return r.throughTopics(x, m, stepTopic{topic: key, key: key})
}

// throughTopics takes a message through a topic and its ancestors, as far as the first whose steps it has yet
// to pass. It reports whether a binding has matched, or still may.
func (r *routing) throughTopics(x *topology.Exchange, m *message.Message, at stepTopic) bool {
	h := r.host
	for range policy.MaxAncestors + 1 {
		if slices.Contains(r.topics, at.topic) || slices.Contains(r.pass.topics, at.topic) {
			break
		}
		passed := r.everywhere || r.pass.stepTopic != nil && r.pass.stepTopic.topic == at.topic
		if !passed && r.pass.mustPass(h.config.ChainAt(message.Topic(at.topic)), m) {
			if !slices.ContainsFunc(r.stepTopics, func(other stepTopic) bool { return other.topic == at.topic }) {
				r.stepTopics = append(r.stepTopics, at)
			}
			return true
		}
		r.topics = append(r.topics, at.topic)
		at.matched = r.follow(x, m, at.topic, at.key) || at.matched
		at.matched = r.followAliases(x, m, at) || at.matched
		if r.pass.broadcasts && m.Destination == message.Topic(at.topic) {
			r.queues = h.appendRecipients(r.queues, m)
		}
		parent := h.config.Parent(at.topic)
		if parent == nil {
			break
		}
		at.topic = parent.Key
	}
	return at.matched
}

// follow takes the bindings that match name, for a message with that routing key, and reports whether there are any.
func (r *routing) follow(x *topology.Exchange, m *message.Message, name, key string) bool {
	start := len(r.matches)
	if r.anyHeaders && x.Kind == route.Headers {
		r.matches = slices.AppendSeq(r.matches, maps.Values(x.Bindings))
		r.take(start, m, key)
		return false // as it may be, so the alternate exchange counts too
	}
	r.matches = x.Route(name, m.Properties, r.matches)
	return r.take(start, m, key)
}

// take follows the matches from start on, and drops them.
func (r *routing) take(start int, m *message.Message, key string) bool {
	end := len(r.matches)
	for i := start; i < end; i++ {
		switch b := r.matches[i]; {
		case !r.mayTake(b, key):
		case b.ToExchange != nil:
			r.through(b.ToExchange, m)
		case b.Selector == nil || r.everywhere:
			r.add(queueOf(b))
		default:
			r.addIfSelected(b, m)
		}
	}
	r.matches = r.matches[:start]
	return start < end
}

// mayTake reports whether a binding is for this sender, and its user may read the topic.
func (r *routing) mayTake(b *topology.Binding, key string) bool {
	if from := r.sender; from != nil && (b.NotFromConn == from.id || b.NotFromClient != "" && b.NotFromClient == from.options.ClientID) {
		return false
	}
	// The readers of a virtual topic's queue have been checked for the binding's own key, so the queue goes on collecting
	// whatever becomes of the user who made it. That user's right counts for other topics, and for what leaves as a dead letter.
	if b.IsVirtual() && key == b.Key && !queueOf(b).rules.DeclaredExchange {
		return true
	}
	return b.Source.Name != message.TopicExchange || r.host.topology.LetsThrough(b, key)
}

func (r *routing) addIfSelected(b *topology.Binding, m *message.Message) {
	found, known := r.verdicts[b.Selector]
	if !known && b.Selector.Costly() {
		r.slowSelectors = append(r.slowSelectors, b.Selector)
		return
	}
	if !known {
		r.host.subject = selector.Subject{Message: m, ID: m.Serial, Deliveries: 1}
		found = decide(b.Selector, &r.host.subject)
	}
	if found == unwanted {
		return
	}
	added := r.add(queueOf(b))
	if added && found == undecided {
		r.undecided = append(r.undecided, queueOf(b))
	}
}

// followAliases takes the bindings whose key is an alias of the topic, and reports whether there are any.
func (r *routing) followAliases(x *topology.Exchange, m *message.Message, at stepTopic) (matched bool) {
	for _, alias := range r.host.config.AliasesOf(at.topic) {
		start := len(r.matches)
		r.matches = x.Route(alias, m.Properties, r.matches)
		exact := slices.DeleteFunc(r.matches[start:], func(b *topology.Binding) bool { return b.Key != alias })
		r.matches = r.matches[:start+len(exact)]
		matched = r.take(start, m, at.key) || matched
	}
	return matched
}
