package channels

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/step"
)

// channelSettings are those that an owner has given a channel, with their steps open.
type channelSettings struct {
	policy.Settings
	text string // what they were opened from
}

func (s channelSettings) close() {
	for _, each := range s.Steps {
		if closer, ok := each.Step.(io.Closer); ok {
			_ = closer.Close() // nothing depends on it any more
		}
	}
}

// openSettings needs no lock.
func (n *namespace) openSettings(name string, stored, patch []byte, mayScript bool) (channelSettings, error) {
	if n.parser == nil {
		return channelSettings{}, errors.New("this hub reads no settings")
	}
	merged, settings, err := n.parser.ChannelSettings(name, stored, patch, n.host.Limits().MaxMessageSize, mayScript)
	for _, each := range settings.Steps {
		each.Step = confinedStep{each.Step}
	}
	return channelSettings{settings, string(merged)}, err
}

// reopenSettings opens a channel's steps, unless the request that changed them has.
func (n *namespace) reopenSettings(name string) {
	var text json.RawMessage
	if ch := n.state.Lookup(name); ch != nil {
		text = ch.Settings
	}
	old := n.settings[name]
	if old.text == string(text) {
		return
	}
	old.close()
	delete(n.settings, name)
	if text == nil {
		return
	}
	opened, err := n.openSettings(name, text, nil, false)
	if err != nil {
		n.host.Log().Error("a channel's settings cannot be used, so it refuses posts", "channel", name, "error", err)
		fail := func(context.Context, *message.Message) ([]*message.Message, error) {
			return nil, fmt.Errorf("the channel's settings cannot be used: %w", err)
		}
		opened.Settings = policy.Settings{Steps: pipeline.Chain{{Name: "settings", Step: step.Func(fail), Timeout: time.Second}}}
	}
	opened.text = string(text)
	n.settings[name] = opened
}

// Settings implements policy.Namespace. The limits of an inbox also hold for a subscription straight to a channel's topic.
func (n *namespace) Settings(d message.Destination, exact, matched policy.Settings) (_, _ policy.Settings, ownSteps bool) {
	limits := n.state.Limits()
	matched = matched.Or(policy.Settings{MaxMessages: &limits.InboxMessages, MaxBytes: &limits.InboxBytes})
	if config := n.config(); config != nil && d.IsQueue() {
		return config.Inbox, matched, false
	}
	name, isChannel := community.ChannelOf(d)
	if own, found := n.settings[name]; found && isChannel {
		return own.Settings, matched, true
	}
	return exact, matched, false
}

// OwnersSettings implements policy.Namespace.
func (n *namespace) OwnersSettings() iter.Seq[policy.OwnerSettings] {
	return func(yield func(policy.OwnerSettings) bool) {
		for name, own := range n.settings {
			if !yield(policy.OwnerSettings{Settings: own.Settings, Name: name, Of: community.Topic(name)}) {
				return
			}
		}
	}
}

// checkKey refuses a key that there is not, and a way out of the configuration's encryption.
func (n *namespace) checkKey(settings policy.Settings) error {
	if settings.Encrypt != "" && n.host.Config().Keys[settings.Encrypt] == nil {
		return refusal.New(refusal.Invalid, "settings: encrypt: there is no key %.40q; an administrator provides them under encryption_keys", settings.Encrypt)
	}
	return nil
}

// checkChannelKey keeps a post from being stored in clear once its channel's key has left the configuration.
func (n *namespace) checkChannelKey(topic message.Destination) error {
	own, _, _ := n.Settings(topic, n.host.Config().Topics[topic.Key].Settings, policy.Settings{})
	return n.checkKey(own)
}
