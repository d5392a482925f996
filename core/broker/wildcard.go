package broker

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/internal/wildcard"
	"github.com/sluicemq/sluice/core/naming"
)

// match adds the queues that match any of the patterns, and from then on those that come to.
func (whole *composite) match(patterns []string) error {
	h := whole.consumer.session.conn.host
	if len(patterns) == 0 {
		return nil
	}
	var own wildcard.Index[*composite]
	own.Add(whole, patterns)
	if !whole.consumer.browsing {
		h.wildcards.Add(whole, patterns)
	}
	var found []*Queue
	for name, q := range h.queues {
		if len(own.Match(name)) > 0 {
			found = append(found, q)
		}
	}
	slices.SortFunc(found, func(a, b *Queue) int { return cmp.Compare(a.id, b.id) })
	for _, q := range found {
		if err := whole.offer(q); err != nil {
			return err
		}
	}
	return nil
}

// offer adds a queue that matches, if the consumer could have it by its name. A wildcard
// leaves out streams, and the queues that the hub names, such as replies and subscriptions.
func (whole *composite) offer(q *Queue) error {
	c := whole.consumer
	f := declare.Source{Queue: q, Selector: whole.options.Selector, Exclusive: whole.options.Exclusive}
	if whole.members[q] != nil || c.cancelled || c.session.closed || q.Generated || q.Stream || naming.IsReserved(q.Name) {
		return nil
	}
	if c.session.conn.rights.NeedOn(access.Read, &q.Node) != nil || !c.browsing && c.session.conn.declarer.CheckExclusive(f) != nil {
		return nil
	}
	member, err := whole.add(f)
	if err == nil {
		member.matched = true
	}
	return err
}

// offerToWildcards is for a queue that is new, or that some consumers may have been kept from until now.
func (h *host) offerToWildcards(q *Queue) {
	if q.Deleted {
		return
	}
	for _, whole := range h.wildcards.Match(q.Name) {
		if err := whole.offer(q); err != nil {
			whole.consumer.revoke(err)
		}
	}
}
