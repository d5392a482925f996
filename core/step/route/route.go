// Package route is the step that picks a message's destinations by its content. It is not API.
package route

import (
	"context"
	"errors"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
	"github.com/sluicemq/sluice/core/step/internal/jq"
)

// Kind is the key route.
var Kind = step.Kind{
	Name: "route", Doc: "Sends a message where the first rule that it meets says. The value of `rules` may stand in place of the mapping.",
	New: func() step.Settings { return new(settings) },
}

type settings struct {
	Rules     []rule                `yaml:"rules" setting:"required,shorthand" doc:"Conditions with their destinations, tried in order."`
	All       bool                  `yaml:"all" doc:"Follows every rule that the message meets. A destination still gets one copy."`
	Otherwise []message.Destination `yaml:"otherwise" doc:"Where a message that meets no rule goes. By default it carries on to its own destination."`
}

type rule struct {
	jq.Condition `yaml:",inline"`
	To           []message.Destination `yaml:"to" setting:"required" doc:"Where the message goes."`
}

func (r rule) Validate() error {
	if len(r.To) == 0 {
		return errors.New("to: name at least one destination")
	}
	return r.Check()
}

func (s *settings) Validate() error {
	if len(s.Rules) == 0 {
		return errors.New("rules: give at least one rule")
	}
	return nil
}

func (s *settings) HasScript() bool { return slices.ContainsFunc(s.Rules, rule.HasScript) }

func (s *settings) Open(step.Env) (step.Step, error) { return s, nil }

func (s *settings) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	var to []message.Destination
	subject := &jq.Subject{Message: m}
	for _, r := range s.Rules {
		holds, err := r.Holds(ctx, subject)
		if err != nil {
			return nil, err
		}
		if holds {
			to = append(to, r.To...)
			if !s.All {
				break
			}
		}
	}
	if len(to) == 0 {
		to = s.Otherwise
	}
	if len(to) == 0 {
		return step.Pass(m)
	}
	return content.SendTo(m, to), nil
}
