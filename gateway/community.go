package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/gateway/config"
)

// What an owner may ask of a channel's steps.
const (
	maxOwnersSteps   = 10
	maxOwnersTimeout = 10 * time.Second
)

type communitySettings struct {
	community.Config `yaml:",inline"`
	Channels         map[string]channelSettings `yaml:"channels" see:"A channel" doc:"Channels, by name."`
	Inbox            broker.Settings            `yaml:"inbox" see:"A queue" doc:"Settings for every inbox."`
}

type channelSettings struct {
	community.ChannelConfig `yaml:",inline"`
	broker.TopicSettings    `yaml:",inline"`
	Steps                   *stepList `yaml:"steps" see:"Steps" doc:"Interceptors, run in order on each post."`
}

func (c *Config) checkCommunity() {
	s := c.settings.Community
	if s == nil {
		return
	}
	s.Config.Channels = map[string]community.ChannelConfig{}
	for name, ch := range s.Channels {
		ch.Owner = ch.TopicSettings.Owner // the key is among those of a topic
		s.Config.Channels[name] = ch.ChannelConfig
	}
	users := c.accessConfig().Users
	c.root.Key("community").Report(s.Check(func(name string) bool { _, known := users[name]; return known }))
}

// addTo gives the default virtual host its members, and the topics of its channels.
func (s *communitySettings) addTo(host broker.HostConfig, steps chains) broker.HostConfig {
	if s == nil {
		return host
	}
	host.Namespace = &broker.CommunityConfig{Config: s.Config, Inbox: s.Inbox}
	for name, ch := range s.Channels {
		topic := community.Topic(name)
		ch.TopicSettings.Steps = steps.of(broker.DefaultHost, topic.String())
		host.Topics[topic.Key] = ch.TopicSettings
	}
	return host
}

// ownersSettings are what an owner may set on a channel. The others would reach beyond it.
type ownersSettings struct {
	Steps   *stepList `yaml:"steps"`
	Encrypt string    `yaml:"encrypt"`
}

// A clerk reads requests as the API's definitions are read: no path, program or variable.
type clerk struct{ log *slog.Logger }

func sealed(value config.Section) config.Section {
	root := config.Mapping()
	root.Graft(value, "")
	return root.Key("")
}

// ChannelSettings implements broker.Clerk.
func (c clerk) ChannelSettings(channel string, stored, patch []byte, maxSize int64, mayScript bool) (merged []byte, settings broker.Settings, err error) {
	value, err := config.ParseValue(stored)
	givesSteps := false
	if patch != nil && err == nil {
		var change config.Section
		if change, err = config.ParseValue(patch); err == nil {
			value, givesSteps = value.Patched(change), change.Key("steps").Present()
		}
	}
	if err != nil {
		return nil, settings, err
	}
	if merged = value.JSON(); len(merged) > community.MaxSettings {
		return nil, settings, fmt.Errorf("they may have %d bytes", community.MaxSettings)
	}
	var own ownersSettings
	at := sealed(value)
	at.Decode(&own)
	var steps []stepSettings
	if own.Steps != nil {
		steps = decodeOwnersSteps(own.Steps.at)
	}
	if err := at.Err(); err != nil {
		return nil, settings, errors.New(faultText(err))
	}
	if i := slices.IndexFunc(steps, hasScript); i >= 0 && givesSteps && !mayScript {
		return nil, settings, fmt.Errorf("step %s: on this hub only an administrator may give jq, XSLT or a template; see community.scripts", steps[i].Name)
	}
	owner := stepOwner{broker.DefaultHost, community.Topic(channel).String()}
	opened := chains{owner: nil}
	for _, s := range steps {
		made, err := s.own.Open(step.Env{MaxSize: maxSize, Log: c.log.With("on", owner.name, "step", s.Name)})
		if err != nil {
			opened.closeOutside(nil, c.log)
			return nil, settings, fmt.Errorf("step %s: %w", s.Name, err)
		}
		opened[owner] = append(opened[owner], openStep{Link: s.link(made)})
	}
	return merged, broker.Settings{Steps: opened.of(owner.vhost, owner.name), Encrypt: own.Encrypt}, nil
}

func hasScript(s stepSettings) bool {
	scripted, ok := s.own.(step.Scripted)
	return ok && scripted.HasScript()
}

// decodeOwnersSteps knows only the built-in kinds: an embedding program's were not written for strangers.
func decodeOwnersSteps(list config.Section) (steps []stepSettings) {
	if len(list.Items()) > maxOwnersSteps {
		list.Faultf("a channel has at most %d steps", maxOwnersSteps)
		return nil
	}
	for i, at := range list.Items() {
		var s stepSettings
		switch s.decode(at, i, stepKinds()); {
		case s.OnReject == "dead-letter":
			at.Faultf("on_reject: an owner's step can only refuse")
		case s.Timeout > maxOwnersTimeout:
			at.Faultf("timeout: an owner's step may take %s", maxOwnersTimeout)
		case s.Name != "" && slices.ContainsFunc(steps, func(other stepSettings) bool { return other.Name == s.Name }):
			at.Faultf("another step of this chain has the name %q", s.Name)
		}
		steps = append(steps, s)
	}
	return steps
}

// Keep implements broker.Clerk.
func (clerk) Keep(text []byte) (keep broker.Keep, _ error) {
	value, err := config.ParseValue(text)
	if err != nil {
		return keep, err
	}
	if at := sealed(value); !at.Decode(&keep) {
		return keep, errors.New(faultText(at.Err()))
	}
	return keep, nil
}
