// Package link is the step that sends a message on to other destinations. It is not API.
package link

import (
	"context"
	"errors"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// Kind is the key link.
var Kind = step.Kind{
	Name: "link", Doc: "Sends a message on to one or several destinations, through their steps. The value of `to` may stand in place of the mapping.",
	New: func() step.Settings { return new(settings) },
}

type settings struct {
	To   []message.Destination `yaml:"to" setting:"required,shorthand" doc:"Where the message goes: to all of these or, if one refuses it, to none."`
	Keep bool                  `yaml:"keep" doc:"Lets the message carry on to its own destination as well."`
}

func (s *settings) Validate() error {
	if len(s.To) == 0 {
		return errors.New("to: name at least one destination")
	}
	return nil
}

func (s *settings) Open(step.Env) (step.Step, error) { return s, nil }

func (s *settings) Run(_ context.Context, m *message.Message) ([]*message.Message, error) {
	if s.Keep {
		return content.SendTo(m, append([]message.Destination{m.Destination}, s.To...)), nil
	}
	return content.SendTo(m, s.To), nil
}
