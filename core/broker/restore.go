package broker

import (
	"github.com/sluicemq/sluice/core/queue"
)

// restore turns what replay has left into a host that can serve. Replay itself
// consults no clock and no configuration; both come in here.
func (h *host) restore(config *Config) error {
	if err := h.loadQueues(); err != nil {
		return err
	}
	if err := h.loadRouting(); err != nil {
		return err
	}
	for _, q := range h.queues {
		h.linkVirtualTopic(q)
	}
	if err := h.loadAnnotated(); err != nil {
		return err
	}
	h.loadMarks()
	h.loadDedupKeys()
	if err := h.loadPrepared(); err != nil {
		return err
	}
	if err := h.loadPauses(); err != nil {
		return err
	}
	if err := h.loadCommunity(); err != nil {
		return err
	}
	h.loadSeries()
	h.loadLinks()
	if err := h.loadHistory(); err != nil {
		return err
	}
	h.apply(config)
	for _, q := range h.byID {
		for e := range q.After(queue.Start) {
			e.Redelivered = e.Failures > 0 || e.ID <= q.mark(e.Priority).upTo
			switch {
			case e.Flags&preparedFlag != 0:
				q.promised++
			case fateOf(e) != 0:
				h.chores = append(h.chores, chore{queue: q, key: e.Key()})
			default:
				state := h.schedule(q, &e.Entry)
				if state == queue.Delayed && h.due(&e.Entry) && h.wasVisible(q, &e.Entry) {
					state = queue.Ready
				}
				q.Set(e, state)
			}
		}
		q.notePeak()
		h.dropIfSpent(q)
	}
	wake(h.wakeChores)
	if err := h.finishImports(); err != nil {
		return err
	}
	return h.finishJob()
}

func (h *host) reconfigure(config *Config) {
	h.lock()
	defer h.mu.Unlock()
	if h.ended.Load() == nil {
		h.apply(config)
		h.recheckRights()
		h.reviewWildcards()
		h.flush()
	}
}

// apply makes what the configuration names, and gives every queue its settings.
func (h *host) apply(config *Config) {
	aliases := h.own.Aliases
	h.config, h.own = config, config.Hosts[h.name]
	h.applyAliases()
	h.queuePatterns, h.topicPatterns = patterns(h.own.Queues), patterns(h.own.Topics)
	h.applyPolicies()
	h.applyCommunity()
	h.applyKeys()
	h.topicSteps = false
	for _, topic := range h.own.Topics {
		h.topicSteps = h.topicSteps || len(topic.Steps) > 0
	}
	for _, q := range h.byID {
		h.applyRules(q)
	}
	for c := range h.conns {
		c.applyChains()
	}
	h.reviewTopicPauses()
	h.setStraysAside(aliases)
	h.applyNames()
	h.applyHistory()
	for _, x := range h.exchanges {
		for _, b := range x.bindings {
			b.user = h.broker.options.Users.Lookup(b.userName)
		}
	}
}
