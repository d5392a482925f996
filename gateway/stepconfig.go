package gateway

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/authenticate"
	"github.com/sluicemq/sluice/gateway/config"
)

const maxSteps = 100

// A stepList is a chain as the configuration has it. Its keys depend on the kinds
// that the embedding program adds, so decodeSteps reads it after the rest.
type stepList struct {
	at    config.Section
	steps []stepSettings
}

// UnmarshalSettings implements config.Unmarshaler.
func (l *stepList) UnmarshalSettings(s config.Section) { l.at = s }

type stepSettings struct {
	stepCommon
	kind        string
	own         step.Settings
	fingerprint [sha256.Size]byte
}

// stepCommon is the keys that stand beside a step's kind.
type stepCommon struct {
	Name     string             `yaml:"name" doc:"What errors, dead letters and metrics call the step. By default, its place and kind, as in 2-transform."`
	Selector *selector.Selector `yaml:"selector" doc:"Only messages that match pass through the step; the others go by."`
	OnReject string             `yaml:"on_reject" default:"refuse" enum:"refuse,dead-letter" doc:"What becomes of a message that the step rejects or fails on: its sender is refused, or it is confirmed and dead-lettered. A flow's, and one on the way out, is always dead-lettered."`
	Timeout  time.Duration      `yaml:"timeout" default:"10s" doc:"How long the step may take over one message."`
}

func (s stepCommon) Validate() error {
	if s.Timeout <= 0 {
		return errors.New("timeout: must be more than 0")
	}
	return nil
}

func (s stepSettings) link(opened step.Step) *broker.Link {
	return &broker.Link{
		Name: s.Name, Step: opened, Selector: s.Selector, Timeout: s.Timeout,
		DeadLetters: s.OnReject == "dead-letter", Compulsory: s.kind == authenticate.Kind.Name,
	}
}

type userSteps struct {
	In  *stepList `yaml:"in" see:"Steps" doc:"Steps for what the user sends, before those of the destination."`
	Out *stepList `yaml:"out" see:"Steps" doc:"Steps for what the user is given."`
}

// A stepOwner is what a chain belongs to, such as /queue/orders or user:shop:in.
type stepOwner struct{ vhost, name string }

// stepLists yields every chain.
func (c *Config) stepLists() iter.Seq2[stepOwner, *stepList] {
	return func(yield func(stepOwner, *stepList) bool) {
		all := map[stepOwner]*stepList{}
		for name, user := range c.settings.Users {
			all[stepOwner{name: "user:" + name + ":in"}], all[stepOwner{name: "user:" + name + ":out"}] = user.Steps.In, user.Steps.Out
		}
		for vhost, settings := range c.vhosts() {
			for name, q := range settings.Queues {
				all[stepOwner{vhost, "/queue/" + name}] = q.Steps
			}
			for name, topic := range settings.Topics {
				all[stepOwner{vhost, "/topic/" + name}] = topic.Steps
			}
			for name, f := range settings.Flows {
				all[stepOwner{vhost, "flow:" + name}] = f.steps
			}
		}
		if c.settings.Community != nil {
			for name, ch := range c.settings.Community.Channels {
				all[stepOwner{broker.DefaultHost, community.Topic(name).String()}] = ch.Steps
			}
		}
		for owner, list := range all {
			if list != nil && !yield(owner, list) {
				return
			}
		}
	}
}

func (c *Config) decodeSteps() {
	kinds := slices.Concat(c.options.Steps, stepKinds())
	for _, list := range c.stepLists() {
		items := list.at.Items()
		if len(items) > maxSteps {
			list.at.Faultf("a chain has at most %d steps", maxSteps)
			continue
		}
		for i, at := range items {
			var s stepSettings
			s.fingerprint = at.Fingerprint(func() { s.decode(at, i, kinds) })
			if slices.ContainsFunc(list.steps, func(other stepSettings) bool { return other.Name == s.Name && s.Name != "" }) {
				at.Faultf("another step of this chain has the name %q", s.Name)
			}
			list.steps = append(list.steps, s)
		}
	}
}

func (s *stepSettings) decode(at config.Section, index int, kinds []step.Kind) {
	var names, named []string
	var kind step.Kind
	for _, each := range slices.Backward(kinds) {
		if names = append(names, each.Name); at.Key(each.Name).Present() {
			kind, named = each, append(named, each.Name)
		}
	}
	switch slices.Sort(names); {
	case len(named) == 0:
		at.Faultf("a step needs one of the keys %s", strings.Join(slices.Compact(names), ", "))
	case len(slices.Compact(named)) > 1:
		at.Faultf("%s and %s are two steps; start each with a dash", named[0], named[1])
	default:
		s.kind, s.own = kind.Name, kind.New()
		at.Without(kind.Name).Decode(&s.stepCommon)
		at.Key(kind.Name).Decode(s.own)
		s.Name = cmp.Or(s.Name, fmt.Sprintf("%d-%s", index+1, kind.Name))
	}
}

// queueSettings and topicSettings add to the broker's what only the gateway can build.
type queueSettings struct {
	broker.Settings `yaml:",inline"`
	Aliases         []string  `yaml:"aliases" doc:"Other names for it, on every protocol, such as its JNDI name."`
	Steps           *stepList `yaml:"steps" see:"Steps" doc:"Interceptors, run in order on the way in."`
}

type topicSettings struct {
	broker.TopicSettings `yaml:",inline"`
	Aliases              []string  `yaml:"aliases" doc:"Other names for it, on every protocol, such as its JNDI name."`
	Steps                *stepList `yaml:"steps" see:"Steps" doc:"Interceptors, run in order on the way in."`
}
