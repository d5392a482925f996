package broker

import (
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
)

// A selector that reads the body can take half a second over one message, so such
// work is done without the lock, and its verdict is kept until it is asked for.

// costlyWeight is what a quick use of a costly selector counts against sliceSize.
const costlyWeight = 64

// A slowMatch is one selector's slow look at one entry.
type slowMatch struct {
	about          selector.Subject // with no Message
	data           []byte           // set until there is a verdict
	begun, matches bool
}

func (a *slowMatch) pending() bool { return a.data != nil }

// matchStored needs no lock.
func matchStored(filter *selector.Selector, about selector.Subject, data []byte) bool {
	about.Message = new(message.Message)
	return about.Message.Decode(data) == nil && filter.Matches(&about)
}

// selects reports whether filter matches an entry, if that is known or quickly
// found. Otherwise slow is left pending.
func (h *host) selects(filter *selector.Selector, about selector.Subject, data []byte, slow *slowMatch, search *messageSearch) (matches, known bool) {
	search.left -= len(data) >> 10
	if filter.Costly() {
		if slow.pending() || slow.about == about {
			return slow.matches, !slow.pending()
		}
		search.left -= costlyWeight
	}
	if err := h.decoded.Decode(data); err != nil {
		return false, true
	}
	h.subject = about
	h.subject.Message = &h.decoded
	matches, known = filter.MatchesQuickly(&h.subject)
	if !known {
		*slow = slowMatch{about: about, data: data}
	}
	return matches, known
}

// startSlowMatch starts on a consumer's pending slowMatch, and serves the consumer again afterwards.
func (h *host) startSlowMatch(c *Consumer) {
	slow := &c.slowMatch
	if !slow.pending() || slow.begun {
		return
	}
	slow.begun = true
	about, data := slow.about, slow.data
	h.workers.Go(func() {
		select {
		case h.broker.selectorSlots <- struct{}{}:
		case <-h.stop:
			return
		}
		satisfied := matchStored(c.selector, about, data)
		<-h.broker.selectorSlots
		h.lock()
		defer h.mu.Unlock()
		*slow = slowMatch{about: about, matches: satisfied}
		if h.ended.Load() == nil {
			c.wake()
			h.flush()
		}
	})
}

// unlockForSelector lets go of the lock for a selector's work.
func (h *host) unlockForSelector(work func()) {
	h.flush()
	h.mu.Unlock()
	h.broker.selectorSlots <- struct{}{}
	work()
	<-h.broker.selectorSlots
	h.lock()
}
