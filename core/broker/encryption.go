package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// Encryption rests on three rules.
//
// A body reaches the journal only through an admission, which seals it if any topic or
// queue on its way is encrypted. The values that derived.go describes are sealed with it.
//
// A sealed body stays so wherever the hub takes the message. Only steps and
// the readers in reveal.go get one opened, and into memory of their own.
//
// A message that leaves its queue by dying or being moved is confined: from then on
// its label lists the destinations whose readers may see the body.

// NoEncryption is the value of Settings.Encrypt that overrides a pattern or the defaults.
const NoEncryption = "off"

// hiddenDetail stands for a dead_detail that is in the label, since it may quote the body.
const hiddenDetail = "The detail is encrypted with the body."

// maxHiddenDetail is longer than any dead letter's detail.
const maxHiddenDetail = 2 * maxDetail

// A guard is an encrypted destination and its key. The zero guard is none.
type guard struct {
	key  *seal.Key
	name string // of the key
	home message.Destination
}

// A label is what Message.Seal holds.
type label struct {
	// home is the destination for whose sake the body is encrypted.
	home message.Destination
	// readers is empty until the message is confined.
	readers []message.Destination
	// These are boxes, or empty.
	detail, derived string
}

// derivedMark is a length that no name has.
const derivedMark = "\xff\xff"

// encode writes a label as texts: the detail, then each destination's exchange and key. The
// derived values, if there are any, follow derivedMark and run to the end.
func (l label) encode() string {
	b := appendText(make([]byte, 0, 64), l.detail)
	b = appendText(appendText(b, l.home.Exchange), l.home.Key)
	for _, d := range l.readers {
		b = appendText(appendText(b, d.Exchange), d.Key)
	}
	if l.derived != "" {
		b = append(append(b, derivedMark...), l.derived...)
	}
	return string(b)
}

func appendText(b []byte, text string) []byte {
	return append(append(b, byte(len(text)>>8), byte(len(text))), text...)
}

func labelOf(m *message.Message) (l label) {
	rest := m.Seal
	text := func() (text string) {
		if len(rest) < 2 {
			rest = ""
			return ""
		}
		end := min(2+int(rest[0])<<8+int(rest[1]), len(rest))
		text, rest = rest[2:end], rest[end:]
		return text
	}
	l.detail, l.home = text(), message.Destination{Exchange: text(), Key: text()}
	for rest != "" && !strings.HasPrefix(rest, derivedMark) {
		l.readers = append(l.readers, message.Destination{Exchange: text(), Key: text()})
	}
	l.derived = strings.TrimPrefix(rest, derivedMark)
	return l
}

// checkKeys sees to it that no destination is left in clear for want of its key.
func (c *Config) checkKeys() error {
	names := []string{c.Defaults.Encrypt}
	for _, host := range c.Hosts {
		for _, q := range host.Queues {
			names = append(names, q.Encrypt)
		}
		for _, topic := range host.Topics {
			names = append(names, topic.Encrypt)
		}
	}
	for _, name := range names {
		if name != "" && name != NoEncryption && c.Keys[name] == nil {
			return fmt.Errorf("encrypt: there is no key %.40q", name)
		}
	}
	return nil
}

func (h *host) encrypts() bool { return len(h.config.Keys) > 0 }

func (h *host) guardWith(key string, home message.Destination) guard {
	if found := h.config.Keys[key]; found != nil {
		return guard{found, key, home}
	}
	return guard{}
}

// guardAt returns the guard of a queue or a topic, whether or not that exists. A topic
// with none has that of its nearest ancestor, since its messages are the ancestor's too.
func (h *host) guardAt(d message.Destination) guard {
	switch {
	case !h.encrypts() || !d.IsQueue() && !d.IsTopic():
		return guard{}
	case d.IsQueue() && h.queues[d.Key] != nil:
		return h.queues[d.Key].rules.guard
	}
	for n := 0; ; n++ {
		exact, matched := h.configured(d)
		g := h.guardWith(cmp.Or(exact.Encrypt, matched.Encrypt, h.config.Defaults.Encrypt), d)
		if g.key != nil || d.IsQueue() || n == maxAncestors || h.parent(d.Key) == nil {
			return g
		}
		d = *h.parent(d.Key)
	}
}

// guardOf returns that of the first of the topics, or else of the queues, that has one.
func (h *host) guardOf(topics []string, queues []*line) (g guard) {
	for i := 0; g.key == nil && i < len(topics); i++ {
		g = h.guardAt(message.Topic(topics[i]))
	}
	for i := 0; g.key == nil && i < len(queues); i++ {
		g = queues[i].rules.guard
	}
	return g
}

// guardOfSealed returns the guard under which m is sealed, or none if its key is missing.
func (h *host) guardOfSealed(m *message.Message) guard {
	return h.guardWith(h.keys.names[seal.IDOf(m.Body)], labelOf(m).home)
}

// renewed is for a guard that may be older than the configuration. If its key has gone, it gives way to its home's.
func (h *host) renewed(g guard) guard {
	if g.key == nil || h.keys.byID[g.key.ID()] != nil {
		return g
	}
	return h.guardAt(g.home)
}

// guardAhead is guardOf for a message that has yet to be routed.
func (h *host) guardAhead(m *message.Message) guard {
	if !h.encrypts() {
		return guard{}
	}
	ahead := h.reach(m, annotationsOf(m).keys...)
	return cmp.Or(h.guardAt(m.Destination), h.guardOf(ahead.topics, ahead.queues))
}

// guardBehind returns the guard of the topics that a stored message has come through.
func (h *host) guardBehind(m *message.Message) guard {
	if m.Destination.IsQueue() {
		return guard{}
	}
	return cmp.Or(h.guardAt(m.Destination), h.guardOf(h.reach(m, annotationsOf(m).keys...).topics, nil))
}

// Encrypts reports whether what is sent to a destination now may be encrypted. For a virtual
// host that is not served here, it can only say whether the hub has any key.
func (b *Broker) Encrypts(vhost string, to message.Destination) bool {
	h := b.host(cmp.Or(vhost, DefaultHost))
	if h == nil {
		b.changing.Lock()
		defer b.changing.Unlock()
		return len(b.config.Keys) > 0
	}
	h.lock()
	defer h.mu.Unlock()
	if !h.encrypts() {
		return false
	}
	to = h.own.Resolve(to)
	ahead := h.reachOfAny(to)
	return cmp.Or(h.guardAt(to), h.guardOf(ahead.topics, ahead.queues)).key != nil
}

// Encrypts reports whether m would be encrypted if it were sent now, whatever steps do.
func (s *Session) Encrypts(m *message.Message) bool {
	h := s.enter()
	defer s.leave()
	return h.guardAhead(m).key != nil
}

// A Protection says whether a delivered message is stored encrypted, or its queue is encrypted now.
type Protection struct{ guard *guard }

// Encrypted reports whether the message's text has to stay out of logs and statuses.
func (p Protection) Encrypted() bool { return p.guard != nil }

// SendUnder is Send for what a flow has made of a delivery, which is encrypted if that was.
func (tx *Tx) SendUnder(p Protection, m *message.Message) (routed bool, err error) {
	return tx.send(m, secrecy{guard: valueOr(p.guard, guard{})}, nil)
}

// seal replaces m's body and takes its derived values out, and writes to no memory that m refers to. It needs no lock.
func (g guard) seal(m *message.Message, readers []message.Destination) {
	g.sealWith(derivationOf(m), m, readers)
}

func (g guard) sealWith(d derivation, m *message.Message, readers []message.Destination) {
	l := label{home: g.home, readers: readers}
	l.hideDerived(m, d, g.key)
	l.hideDetail(m, g.key)
	m.Body, m.Seal = g.key.Seal(m.Body), l.encode()
}

// hideDetail drops the detail if there is no key.
func (l *label) hideDetail(m *message.Message, key *seal.Key) {
	value, _ := m.Properties.Get(message.DeadDetailProperty)
	detail := value.String()
	if l.detail = ""; detail == "" || len(detail) > maxHiddenDetail {
		return
	}
	if key != nil {
		l.detail = string(key.Seal([]byte(detail)))
	}
	m.Properties = slices.Clone(m.Properties)
	m.Properties.Set(message.DeadDetailProperty, message.String(hiddenDetail))
}

// content returns m as it is stored under the guard. It needs no lock.
func (g guard) content(m message.Message, readers []message.Destination) journal.Content {
	g.seal(&m, readers)
	return journal.Content{Head: m.AppendHead(nil), Body: m.Body}
}

// noteKey records a key's name, for the error that its absence would cause.
func (h *host) noteKey(g guard) {
	id := g.key.ID()
	if name, _ := h.journal.Get(encryptionTable, string(id[:])); name != g.name {
		h.journal.Set(encryptionTable, string(id[:]), g.name)
	}
}

// secrecy is how a message was sealed before it was opened for steps. All that they make of it is sealed so.
type secrecy struct {
	guard   guard
	readers []message.Destination
}

// decrypt opens a sealed message for steps.
func (h *host) decrypt(m *message.Message) (secrecy, error) {
	was := secrecy{h.guardOfSealed(m), labelOf(m).readers}
	_, err := h.keys.open(m, false)
	return was, err
}

// secret reports whether the text of a message on this leg has to stay out of logs.
func (a *admission) secret(l *leg) bool { return cmp.Or(l.guard, a.guard).key != nil }

// guardFor returns the guard of a placement's own way.
func (h *host) guardFor(p *placement) guard {
	if len(p.queues) == 1 && p.queues[0].holdsDelayed() { // where it is going counts, not where it waits
		return cmp.Or(h.renewed(p.guard), p.queues[0].rules.guard)
	}
	return cmp.Or(h.guardOf(p.topics, p.queues), h.renewed(p.guard))
}

// encrypt seals all that a message has become if it has met an encrypted destination
// anywhere on its way. It lets go of the lock for a large body, if it may.
func (a *admission) encrypt() error {
	h := a.host
	if len(a.placements) > 1 {
		for i := 0; i < len(a.placements) && a.guard.key == nil; i++ {
			a.guard = h.guardFor(&a.placements[i])
		}
	}
	for i := 0; i < len(a.placements) && h.encrypts(); i++ {
		p := &a.placements[i]
		g, readers := cmp.Or(h.guardFor(p), h.renewed(a.guard)), p.readers
		if g.key == nil || message.Sealed(p.content.Head) {
			continue
		}
		if p.origin == fromDeadLetter && a.stepped && readers == nil {
			readers = []message.Destination{g.home, diedAt(p.message)}
		}
		h.noteKey(g)
		if a.holdLock || !h.journal.Large(&p.content) {
			p.content = g.content(*p.message, readers)
			continue
		}
		h.mu.Unlock()
		content := g.content(*p.message, readers)
		h.lock()
		p.content = content
		if err := a.ended(); err != nil {
			return err
		}
	}
	return nil
}

// protect seals what is about to be put, if one of its destinations has been encrypted since it was admitted.
func (h *host) protect(p *placement) {
	if !h.encrypts() && p.message.Seal == "" {
		return
	}
	switch sealed := message.Sealed(p.content.Head); {
	case sealed && !p.origin.rules().sent:
		h.keys.carried++
	case !sealed && h.encrypts():
		if g := h.guardOf(p.topics, p.queues); g.key != nil {
			h.noteKey(g)
			h.journal.Unstage(&p.content)
			p.content = g.content(*p.message, nil)
		}
	}
}

// confine is for a message that is taken from a destination other than by delivery.
// If that is encrypted or the message is, only its readers may see the body from now on.
func (h *host) confine(m *message.Message, from message.Destination) {
	if m.Seal == "" && h.encrypts() {
		at := *m
		if from != m.Destination {
			at.Destination, at.Annotations = from, "" // its further routing keys are not for there
		}
		h.sealBy(cmp.Or(h.guardAhead(&at), h.guardBehind(m)), m)
	}
	if m.Seal == "" {
		return
	}
	if l := labelOf(m); len(l.readers) == 0 {
		if from != message.Queue(delayedQueue) && from != l.home { // whoever may read that queue is no reader of all that waits there
			l.readers = append(l.readers, from)
		}
		l.readers = append(l.readers, l.home)
		if m.Destination.IsTopic() && !slices.Contains(l.readers, m.Destination) {
			l.readers = append(l.readers, m.Destination)
		}
		m.Seal = l.encode()
	}
}

func (h *host) sealBy(g guard, m *message.Message) {
	if g.key != nil && m.Seal == "" {
		h.noteKey(g)
		g.seal(m, nil)
	}
}

// sealDetail moves the dead_detail that a sealed message has just been given into its label.
func (h *host) sealDetail(m *message.Message) {
	if m.Seal != "" {
		l := labelOf(m)
		l.hideDetail(m, h.keys.byID[seal.IDOf(m.Body)])
		m.Seal = l.encode()
	}
}

// rehome frees a confined message that is moved back to where it was legible, or on to
// an encrypted destination. Session.plan lets only its readers do the second.
func (h *host) rehome(m *message.Message) {
	if m.Seal == "" {
		return
	}
	l := labelOf(m)
	if g := h.guardAt(m.Destination); g.key != nil {
		l.home, l.readers = g.home, nil
	} else if slices.Contains(l.readers, m.Destination) {
		l.readers = nil
	}
	m.Seal = l.encode()
}

// bodySize returns the size of the body that a consumer gets.
func bodySize(m *message.Message) int {
	if m.Seal != "" {
		return len(m.Body) - seal.Overhead
	}
	return len(m.Body)
}
