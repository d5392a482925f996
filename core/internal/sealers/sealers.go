// Package sealers says under which key a message has to be encrypted, from where it is going or has been.
// Package encryption has the rules, and does the sealing. All of it needs the virtual host's lock.
package sealers

import (
	"cmp"

	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
)

// A Host is what a Finder needs of its virtual host.
type Host interface {
	// FindQueue returns the queue of a name, or nil.
	FindQueue(name string) store.Store
	// Reach returns the topics that a message might come through, which are good until the next
	// routing, and the sealer of the first encrypted queue that it might get to.
	Reach(m *message.Message) (topics []string, ofQueues encryption.Sealer)
}

// A Finder finds the sealers of one virtual host.
type Finder struct {
	host   Host
	keys   *encryption.Keys
	config *policy.Host
}

// New returns the Finder of a virtual host.
func New(host Host, keys *encryption.Keys, config *policy.Host) Finder {
	return Finder{host, keys, config}
}

// OfTopics returns the sealer of the first that has one.
func (f *Finder) OfTopics(topics []string) (sealer encryption.Sealer) {
	for i := 0; sealer.Key == nil && i < len(topics); i++ {
		sealer = f.At(message.Topic(topics[i]))
	}
	return sealer
}

// Ahead returns the first sealer on the way of a message that has yet to be routed.
func (f *Finder) Ahead(m *message.Message) encryption.Sealer {
	if !f.keys.Any() {
		return encryption.Sealer{}
	}
	topics, ofQueues := f.host.Reach(m)
	return cmp.Or(f.At(m.Destination), f.OfTopics(topics), ofQueues)
}

// Encrypts reports whether m would be encrypted if it were sent now, whatever steps do.
func (f *Finder) Encrypts(m *message.Message) bool { return f.Ahead(m).Key != nil }

// behind returns the sealer of the topics that a stored message has come through.
func (f *Finder) behind(m *message.Message) encryption.Sealer {
	if m.Destination.IsQueue() {
		return encryption.Sealer{}
	}
	topics, _ := f.host.Reach(m)
	return cmp.Or(f.At(m.Destination), f.OfTopics(topics))
}

// At returns the sealer of a queue or a topic, whether or not that exists. A topic
// with none has that of its nearest ancestor, since its messages are the ancestor's too.
func (f *Finder) At(d message.Destination) encryption.Sealer {
	if !f.keys.Any() || !d.IsQueue() && !d.IsTopic() {
		return encryption.Sealer{}
	}
	if q := f.host.FindQueue(d.Key); q != nil && d.IsQueue() {
		return q.Sealer()
	}
	for n := 0; ; n++ {
		sealer := f.keys.Sealer(f.config.SettingsOf(d).Encrypt, d)
		if sealer.Key != nil || d.IsQueue() || n == policy.MaxAncestors || f.config.Parent(d.Key) == nil {
			return sealer
		}
		d = *f.config.Parent(d.Key)
	}
}

// Renew is for a sealer that may be older than the configuration. If its key has gone, it gives way to its home's.
func (f *Finder) Renew(sealer encryption.Sealer) encryption.Sealer {
	if sealer.Key == nil || f.keys.Has(sealer.Key.ID()) {
		return sealer
	}
	return f.At(sealer.Home)
}

// RestrictReaders is for a message that is taken from a destination other than by delivery.
// If that is encrypted or the message is, only its readers may see the body from now on.
func (f *Finder) RestrictReaders(m *message.Message, from message.Destination) {
	if m.Seal == "" && f.keys.Any() {
		at := *m
		if from != m.Destination {
			at.Destination, at.Annotations = from, "" // its further routing keys are not for there
		}
		f.keys.Seal(cmp.Or(f.Ahead(&at), f.behind(m)), m, nil)
	}
	encryption.Restrict(m, from)
}
