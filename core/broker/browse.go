package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/stream"
)

// A browser is a consumer that takes nothing. It shows the entries after at that were there when it began.
type browser struct {
	browsing bool
	at       journal.Key
	upTo     uint64
}

// browse sends a browser as much as its outbox takes.
func (h *host) browse(c *Consumer, search *messageSearch) {
	q, conn := c.queue, c.session.conn
	if !c.started {
		return
	}
	for e := range q.After(c.at) {
		search.left--
		if search.left <= 0 || !conn.hasRoom() {
			c.awaitOutbox()
			return
		}
		if e.ID <= c.upTo && e.State().Queued() && !h.expired(e) {
			reserved := conn.reserveMemory(c, q, int(e.BodySize))
			if !reserved {
				return
			}
			data := q.ReadInOrder(&c.ahead, e)
			if data == nil {
				search.missing = e.Ref
				return
			}
			data = conn.openEntry(q, data, search)
			if search.Err != nil || c.exposes(&search.Visibility) {
				c.revoke(q.undelivered(cmp.Or(search.Err, errClearLink)))
				return
			}
			matches, known := data != nil, true
			if matches && c.earlySelector() != nil {
				matches, known = h.selects(c.selector, h.subjectOf(q, e), data, &c.slowMatch, search)
			}
			if !known {
				h.startSlowMatch(c)
				return
			}
			if matches {
				if c.credit == 0 {
					return
				}
				c.credit--
				event := Event{
					Kind: Browsed, Session: c.session, Consumer: c, ID: e.ID, Redelivered: e.Redelivered, Failures: e.Failures,
					Data: data, Protection: Protection{search.Sealer}, barrier: q.SyncPosition(),
				}
				if q.stream != nil {
					event.Positioned, event.Position = true, stream.OffsetOf(&e.Entry)
				}
				if c.selector != nil {
					event.about = new(h.subjectOf(q, e))
				}
				conn.pushMessage(event, e.Ref.Page)
			}
		}
		c.at = e.Key()
	}
	c.endBrowse()
}

func (c *Consumer) endBrowse() {
	c.cancel()
	if c.partOf == nil {
		c.session.conn.push(Event{Kind: BrowseEnd, Session: c.session, Consumer: c})
	}
}
