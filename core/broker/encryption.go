package broker

import (
	"cmp"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/ptr"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

// sealerAt returns the sealer of a queue or a topic, whether or not that exists. A topic
// with none has that of its nearest ancestor, since its messages are the ancestor's too.
func (h *host) sealerAt(d message.Destination) encryption.Sealer {
	switch {
	case !h.keys.Any() || !d.IsQueue() && !d.IsTopic():
		return encryption.Sealer{}
	case d.IsQueue() && h.queues[d.Key] != nil:
		return h.queues[d.Key].sealer
	}
	for n := 0; ; n++ {
		sealer := h.keys.Sealer(h.config.SettingsOf(d).Encrypt, d)
		if sealer.Key != nil || d.IsQueue() || n == policy.MaxAncestors || h.config.Parent(d.Key) == nil {
			return sealer
		}
		d = *h.config.Parent(d.Key)
	}
}

// sealerOf returns that of the first of the topics, or else of the queues, that has one.
func (h *host) sealerOf(topics []string, queues []*Queue) (sealer encryption.Sealer) {
	for i := 0; sealer.Key == nil && i < len(topics); i++ {
		sealer = h.sealerAt(message.Topic(topics[i]))
	}
	for i := 0; sealer.Key == nil && i < len(queues); i++ {
		sealer = queues[i].sealer
	}
	return sealer
}

// renewSealer is for a sealer that may be older than the configuration. If its key has gone, it gives way to its home's.
func (h *host) renewSealer(sealer encryption.Sealer) encryption.Sealer {
	if sealer.Key == nil || h.keys.Has(sealer.Key.ID()) {
		return sealer
	}
	return h.sealerAt(sealer.Home)
}

// sealerAhead is sealerOf for a message that has yet to be routed.
func (h *host) sealerAhead(m *message.Message) encryption.Sealer {
	if !h.keys.Any() {
		return encryption.Sealer{}
	}
	ahead := h.reachable(m, annotation.Of(m).Keys...)
	return cmp.Or(h.sealerAt(m.Destination), h.sealerOf(ahead.topics, ahead.queues))
}

// sealerBehind returns the sealer of the topics that a stored message has come through.
func (h *host) sealerBehind(m *message.Message) encryption.Sealer {
	if m.Destination.IsQueue() {
		return encryption.Sealer{}
	}
	return cmp.Or(h.sealerAt(m.Destination), h.sealerOf(h.reachable(m, annotation.Of(m).Keys...).topics, nil))
}

// Encrypts reports whether what is sent to a destination now may be encrypted. For a virtual
// host that is not served here, it can only say whether the hub has any key.
func (b *Broker) Encrypts(vhost string, to message.Destination) bool {
	h := b.host(cmp.Or(vhost, naming.DefaultHost))
	if h == nil {
		b.changing.Lock()
		defer b.changing.Unlock()
		return len(b.config.Keys) > 0
	}
	h.lock()
	defer h.mu.Unlock()
	if !h.keys.Any() {
		return false
	}
	to = h.config.Resolve(to)
	ahead := h.reachableByAny(to)
	return cmp.Or(h.sealerAt(to), h.sealerOf(ahead.topics, ahead.queues)).Key != nil
}

// Encrypts reports whether m would be encrypted if it were sent now, whatever steps do.
func (s *Session) Encrypts(m *message.Message) bool {
	h := s.enter()
	defer s.leave()
	return h.encrypts(m)
}

// A Protection says whether a delivered message is stored encrypted, or its queue is encrypted now.
type Protection struct{ sealer *encryption.Sealer }

// Encrypted reports whether the message's text has to stay out of logs and statuses.
func (p Protection) Encrypted() bool { return p.sealer != nil }

// SendUnder is Send for what a flow has made of a delivery, which is encrypted if that was.
func (tx *Tx) SendUnder(p Protection, m *message.Message) (routed bool, err error) {
	return tx.send(m, encryption.Sealing{Sealer: ptr.Or(p.sealer, encryption.Sealer{})}, nil)
}

// isConfidential reports whether the text of a message on this pass has to stay out of logs.
func (a *admission) isConfidential(pass *routingPass) bool {
	return cmp.Or(pass.Sealer, a.sealer).Key != nil
}

// sealerFor returns the sealer of a placement's own way.
func (h *host) sealerFor(p *placement) encryption.Sealer {
	if len(p.queues) == 1 && p.queues[0].HoldsDelayed() { // where it is going counts, not where it waits
		return cmp.Or(h.renewSealer(p.Sealer), p.queues[0].sealer)
	}
	return cmp.Or(h.sealerOf(p.topics, p.queues), h.renewSealer(p.Sealer))
}

// unlockAndEncrypt seals all that a message has become if it has met an encrypted destination
// anywhere on its way. It lets go of the lock for a large body, if it may.
func (a *admission) unlockAndEncrypt() error {
	h := a.host
	if len(a.placements) > 1 {
		for i := 0; i < len(a.placements) && a.sealer.Key == nil; i++ {
			a.sealer = h.sealerFor(&a.placements[i])
		}
	}
	for i := 0; i < len(a.placements) && h.keys.Any(); i++ {
		p := &a.placements[i]
		sealer, readers := cmp.Or(h.sealerFor(p), h.renewSealer(a.sealer)), p.Readers
		if sealer.Key == nil || message.Sealed(p.content.Head) {
			continue
		}
		if p.origin == fromDeadLetter && a.stepped && readers == nil {
			readers = []message.Destination{sealer.Home, rewrite.DiedAt(p.message)}
		}
		h.keys.Use(sealer)
		if a.holdLock || !h.journal.Large(&p.content) {
			p.content = sealer.Content(*p.message, readers)
			continue
		}
		h.mu.Unlock()
		content := sealer.Content(*p.message, readers)
		h.lock()
		p.content = content
		if err := a.ended(); err != nil {
			return err
		}
	}
	return nil
}

// sealIfNeeded seals what is about to be put, if one of its destinations has been encrypted since it was admitted.
func (h *host) sealIfNeeded(p *placement) {
	if !h.keys.Any() && p.message.Seal == "" {
		return
	}
	switch sealed := message.Sealed(p.content.Head); {
	case sealed && !p.origin.rules().sent:
		h.keys.Carried++
	case !sealed && h.keys.Any():
		if sealer := h.sealerOf(p.topics, p.queues); sealer.Key != nil {
			h.keys.Use(sealer)
			h.journal.Unstage(&p.content)
			p.content = sealer.Content(*p.message, nil)
		}
	}
}

// restrictReaders is for a message that is taken from a destination other than by delivery.
// If that is encrypted or the message is, only its readers may see the body from now on.
func (h *host) restrictReaders(m *message.Message, from message.Destination) {
	if m.Seal == "" && h.keys.Any() {
		at := *m
		if from != m.Destination {
			at.Destination, at.Annotations = from, "" // its further routing keys are not for there
		}
		h.keys.Seal(cmp.Or(h.sealerAhead(&at), h.sealerBehind(m)), m, nil)
	}
	encryption.Restrict(m, from)
}

// encrypts reports whether m would be encrypted if it were sent now.
func (h *host) encrypts(m *message.Message) bool { return h.sealerAhead(m).Key != nil }
