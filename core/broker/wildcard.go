package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/route"
)

// A wildcard is one pattern by which a composite consumer finds queues, those that are made later included.
type wildcard struct {
	key string
	of  *composite
}

// isWildcard reports whether a name stands for the queues that match it. A queue that
// a client has declared under that name, and one that a virtual topic feeds, is meant itself.
func (h *host) isWildcard(name string) bool {
	if !slices.Contains(strings.Split(name, "."), "*") && naming.BindingKey(name) == name || naming.HasVirtualTopic(name) {
		return false
	}
	q := h.queues[name]
	return q == nil || q.MadeOnUse()
}

// match adds the queues that match any of the patterns, and from then on those that come to.
func (whole *composite) match(patterns []string) error {
	c := whole.consumer.session.conn
	h := c.host
	if len(patterns) == 0 {
		return nil
	}
	own := route.New[*wildcard](route.Topic)
	for _, pattern := range patterns {
		w := &wildcard{strings.Clone(naming.BindingKey(pattern)), whole}
		_ = own.Add(w.key, nil, w) // a topic router takes any key
		if !whole.consumer.browsing {
			_ = h.wildcards.Add(w.key, nil, w)
			whole.wildcards = append(whole.wildcards, w)
		}
	}
	var found []*Queue
	var matches []*wildcard
	for name, q := range h.queues {
		matches = own.Route(name, nil, matches[:0])
		if len(matches) > 0 {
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
// leaves out the queues that the hub names, such as replies and subscriptions.
func (whole *composite) offer(q *Queue) error {
	c := whole.consumer
	f := queueSource{queue: q, selector: whole.options.Selector, exclusive: whole.options.Exclusive}
	if whole.members[q] != nil || c.cancelled || c.session.closed || q.Generated || naming.IsReserved(q.Name) {
		return nil
	}
	if c.session.conn.rights.NeedOn(access.Read, &q.Node) != nil || c.checkExclusive(f) != nil {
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
	if h.wildcards.Len() == 0 || q.Deleted {
		return
	}
	for _, w := range h.wildcards.Route(q.Name, nil, nil) {
		if err := w.of.offer(q); err != nil {
			w.of.consumer.revoke(err)
		}
	}
}
