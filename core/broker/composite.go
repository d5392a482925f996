package broker

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// A composite consumer reads several queues, as ActiveMQ's composite destinations and queue wildcards
// ask. It has a member on each, which is an ordinary consumer to that queue. The deliveries count as the
// composite's own, so one prefetch and one cumulative acknowledgement cover them all.
type composite struct {
	consumer *Consumer
	name     string // of its parts, with commas
	// options are for the members that its wildcards bring later.
	options SubscribeOptions
	members map[*Queue]*Consumer
	// waiting are the members that have yet to start, or have found no room, in turn.
	waiting []*Consumer
}

// A membership is a consumer's place in a composite. It is zero for any other consumer.
type membership struct {
	partOf  *composite
	matched bool // it is a member only by a wildcard
	waits   bool // it is among the composite's waiting
}

const (
	// maxSources bounds the destinations that one subscription or one send names.
	maxSources = 1000
	// maxMembers bounds a session's consumers when composites add to them.
	maxMembers = 100_000
)

var errTooManySources = refusal.New(refusal.TooLarge, "a composite destination may have %d parts", maxSources)

// owner returns the consumer that the client knows.
func (c *Consumer) owner() *Consumer {
	if c != nil && c.partOf != nil {
		return c.partOf.consumer
	}
	return c
}

// compose makes c a composite of the queues, and of the queues that match the patterns.
func (c *Consumer) compose(queues []declare.Source, patterns []string, options SubscribeOptions) error {
	var names []string
	for _, f := range queues {
		q := f.Queue.(*Queue)
		if q.stream != nil && !options.Browse {
			return refusal.New(refusal.Invalid, "%s is a stream, which needs a subscription of its own", q.Destination())
		}
		names = append(names, q.Name)
	}
	whole := &composite{consumer: c, name: strings.Join(append(names, patterns...), ","), members: map[*Queue]*Consumer{}}
	whole.options = SubscribeOptions{Selector: options.Selector, Exclusive: options.Exclusive, Pull: options.Pull}
	c.attachReader(whole)
	for _, f := range queues {
		if _, err := whole.add(f); err != nil {
			c.cancel()
			return err
		}
	}
	if err := whole.match(patterns); err != nil {
		c.cancel()
		return err
	}
	return nil
}

// add gives the composite a member on a queue, unless it has one there.
func (whole *composite) add(f declare.Source) (*Consumer, error) {
	c, s := whole.consumer, whole.consumer.session
	if member := whole.members[f.Queue.(*Queue)]; member != nil {
		return member, nil
	}
	if len(s.consumers) >= maxMembers {
		return nil, refusal.New(refusal.TooLarge, "a connection's subscriptions may read %d queues", maxMembers)
	}
	member := &Consumer{
		id: s.conn.host.broker.lastID.Add(1), Label: c.Label, session: s, window: c.window, membership: membership{partOf: whole}, priority: c.priority,
		autoAck: c.autoAck, standby: c.standby, browser: c.browser, clearLink: c.clearLink,
	}
	member.attach(f, whole.options.Pull)
	whole.members[member.queue] = member
	whole.wait(member)
	c.wake()
	return member, nil
}

// wait queues a member for its turn.
func (whole *composite) wait(member *Consumer) {
	if !member.waits {
		member.waits, whole.waiting = true, append(whole.waiting, member)
	}
}

// serve gives the members their turns while there is room. Browsers go one after the other.
func (whole *composite) serve(search *messageSearch) {
	c, h := whole.consumer, whole.consumer.session.conn.host
	for ; len(whole.waiting) > 0; search.left-- {
		member := whole.waiting[0]
		switch {
		case search.left <= 0:
			return
		case member.cancelled:
			whole.waiting = whole.waiting[1:]
			continue
		case c.browsing:
			member.started = c.started
			member.wake()
			return
		case !c.hasRoom():
			c.awaitRoom()
			return
		}
		member.started, member.waits, whole.waiting = true, false, whole.waiting[1:]
		member.wake()
		h.dispatch(member.queue)
	}
	if c.browsing && c.started {
		c.endBrowse()
	}
}

// removeMember is for a member that has ended while the composite goes on.
func (whole *composite) removeMember(member *Consumer) {
	delete(whole.members, member.queue)
	if member.browsing {
		whole.consumer.wake()
	}
	if len(whole.waiting) > 2*len(whole.members) { // queues may come and go while there is no room
		whole.waiting = slices.DeleteFunc(whole.waiting, func(each *Consumer) bool { return each.cancelled })
	}
}

func (whole *composite) source() message.Destination { return message.Queue(whole.name) }

// recheck does nothing, since each member is checked.
func (whole *composite) recheck() {}

func (whole *composite) hasMore() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(whole.members)), (*Consumer).hasMoreToRead)
}

func (whole *composite) close() {
	s := whole.consumer.session
	s.conn.host.wildcards.Remove(whole)
	s.consumers = slices.DeleteFunc(s.consumers, func(each *Consumer) bool { return each.partOf == whole })
	for _, member := range whole.members {
		member.detach()
	}
	whole.members, whole.waiting = nil, nil
}

// SendToEach is Send for a composite destination: each gets one copy, or none gets any.
func (s *Session) SendToEach(m *message.Message, destinations []message.Destination) error {
	tx := s.Begin()
	defer tx.Rollback()
	if err := tx.SendToEach(m, destinations); err != nil {
		return err
	}
	return tx.Commit()
}

// SendToEach adds one copy of a message for each destination. If one of them is encrypted, so are all the copies.
func (tx *Tx) SendToEach(m *message.Message, destinations []message.Destination) error {
	if len(destinations) > maxSources {
		tx.Fail(errTooManySources)
		return errTooManySources
	}
	h := tx.session.enter()
	destinations = h.config.ResolveAll(destinations)
	var under encryption.Sealing
	for i := 0; i < len(destinations) && under.Sealer.Key == nil; i++ {
		m.Destination = destinations[i]
		under.Sealer = h.sealers.Ahead(m)
	}
	tx.session.leave()
	for _, d := range destinations {
		m.Destination = d
		if _, err := tx.send(m, under, &SendOptions{}); err != nil {
			return err
		}
	}
	return nil
}
