package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
)

// KeyUse says what needs a key in a virtual host.
type KeyUse struct {
	// ID is zero for a key that only channels name, and that is missing.
	ID   seal.ID
	Name string
	// Missing is set if the key is not configured; Name is then the last that it had.
	Missing  bool
	Messages int
	// Settings are the destinations, patterns and channels whose own setting names it, and
	// "defaults" and "community.inbox".
	Settings []string
	// Channels are those whose owners have named it, so that no change of the configuration frees it.
	Channels []string
}

// keyUses also forgets the absent keys that nothing needs, and reports the others.
func (h *host) keyUses(counts map[seal.ID]int) (uses []KeyUse) {
	settings, channels := h.settingsByKey(), h.channelsByKey()
	for name, key := range h.config.Keys {
		uses = append(uses, KeyUse{ID: key.ID(), Name: name, Messages: counts[key.ID()]})
	}
	h.keys.ForgetUnneeded(counts)
	var lacking []string
	for id, count := range counts {
		if !h.keys.Has(id) {
			missing := encryption.MissingKey{ID: id, Name: h.keys.LastName(id)}
			uses = append(uses, KeyUse{ID: id, Name: missing.Name, Missing: true, Messages: count})
			lacking = append(lacking, fmt.Sprintf("%s cannot be decrypted: %v", english.Plural(count, "message", ""), missing))
		}
	}
	if slices.Sort(lacking); !slices.Equal(lacking, h.lackingKeys) {
		for _, problem := range lacking {
			h.log.Error(problem)
		}
	}
	h.lackingKeys = lacking
	for name := range channels {
		if !slices.ContainsFunc(uses, func(use KeyUse) bool { return use.Name == name }) {
			uses = append(uses, KeyUse{Name: name, Missing: true})
		}
	}
	for i := range uses {
		if use := &uses[i]; !use.Missing || h.config.Keys[use.Name] == nil {
			use.Settings, use.Channels = settings[use.Name], channels[use.Name]
		}
	}
	slices.SortFunc(uses, func(a, b KeyUse) int { return cmp.Or(cmp.Compare(a.Name, b.Name), slices.Compare(a.ID[:], b.ID[:])) })
	return uses
}

// settingsByKey returns KeyUse.Settings by the name of the key.
func (h *host) settingsByKey() map[string][]string {
	found := map[string][]string{}
	note := func(key, where string) {
		if key != "" {
			found[key] = append(found[key], where)
		}
	}
	note(h.config.Defaults.Encrypt, "defaults")
	if h.communityConfig() != nil {
		note(h.communityConfig().Inbox.Encrypt, "community.inbox")
	}
	for name, q := range h.config.Queues {
		note(q.Encrypt, message.Queue(name).String())
	}
	for name, topic := range h.config.Topics {
		note(topic.Encrypt, message.Topic(name).String())
	}
	for name, channel := range h.community.settings {
		note(channel.Encrypt, community.Topic(name).String())
	}
	return found
}

// channelsByKey returns KeyUse.Channels by the name of the key.
func (h *host) channelsByKey() map[string][]string {
	found := map[string][]string{}
	for name, channel := range h.community.settings {
		if channel.Encrypt != "" {
			found[channel.Encrypt] = append(found[channel.Encrypt], name)
		}
	}
	for _, names := range found {
		slices.Sort(names)
	}
	return found
}

// strandedChannels says which channels name a key that is not there.
func (h *host) strandedChannels() (problems []string) {
	byKey := h.channelsByKey()
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if names := byKey[key]; h.config.Keys[key] == nil {
			problems = append(problems, fmt.Sprintf("encryption_keys has no key named %q, so posts are refused in %s, such as %q; put it back under that name, and reload",
				key, english.Plural(len(names), "channel", ""), names[0]))
		}
	}
	return problems
}

func (h *host) missingKeys() []string { return slices.Concat(h.lackingKeys, h.strandedChannels()) }

// countUncommitted adds the sealed messages of open transactions, which are in no queue yet.
func (h *host) countUncommitted(counts map[seal.ID]int) {
	for _, c := range h.conns {
		for s := range c.sessions {
			for _, tx := range s.txs {
				for _, send := range tx.sends {
					for i := range send.placements {
						if p := &send.placements[i]; message.Sealed(p.content.Head) {
							counts[seal.IDOf(p.content.Body)] += max(len(p.queues), 1)
						}
					}
				}
			}
		}
	}
}

// KeptKeyUses counts the messages under each key in the log of a virtual host that nobody
// serves. It writes nothing, and closes the log. The names are those that the keys last had there.
func (b *Broker) KeptKeyUses(ctx context.Context, vhost string, log journal.Log) (uses []KeyUse, err error) {
	h := &host{name: vhost, broker: b, log: b.options.Logger.With("vhost", vhost), byID: map[uint64]*Queue{}}
	h.ended.Store(errStopping) // so that a failure starts no recovery
	h.journal = journal.New(log, &h.mu, (*journalOwner)(h), new(journal.Budget), b.options.Sizes)
	defer func() { err = errors.Join(err, h.journal.Close()) }()
	if err := h.journal.OpenToRead(); err != nil {
		return nil, err
	}
	h.lock()
	defer h.mu.Unlock()
	if err := h.keys.Load(h.journal); err != nil {
		return nil, err
	}
	counts := map[seal.ID]int{}
	var m message.Message
	var peek journal.Peek
	for _, r := range h.storedEntries(0, math.MaxUint64) {
		if h.journal.Peek(&peek, r.ref) == nil {
			if err := cmp.Or(ctx.Err(), h.journal.Turn(&peek, r.ref)); err != nil {
				return nil, err
			}
		}
		if data := h.journal.Peek(&peek, r.ref); message.Sealed(data) && m.Decode(data) == nil {
			counts[seal.IDOf(m.Body)]++
		}
	}
	for id, count := range counts {
		name := h.keys.LastName(id)
		uses = append(uses, KeyUse{ID: id, Name: name, Messages: count})
	}
	return uses, nil
}
