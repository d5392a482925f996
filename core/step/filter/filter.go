// Package filter is the step that lets through only the messages that meet a
// condition. It is not API.
package filter

import (
	"cmp"
	"context"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/jq"
)

// Kind is the key filter.
var Kind = step.Kind{
	Name: "filter", Doc: "Lets through the messages that meet a condition. The value of `where` may stand in place of the mapping.",
	New: func() step.Settings { return new(settings) },
}

type settings struct {
	jq.Condition `yaml:",inline"`
	Otherwise    string `yaml:"otherwise" default:"drop" enum:"drop,reject" doc:"What becomes of the others: they are confirmed and dropped, or rejected."`
	Reason       string `yaml:"reason" doc:"What a rejection says."`
}

func (s *settings) Validate() error { return s.Check() }

func (s *settings) Open(step.Env) (step.Step, error) { return s, nil }

func (s *settings) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	switch holds, err := s.Holds(ctx, &jq.Subject{Message: m}); {
	case err != nil:
		return nil, err
	case holds:
		return step.Pass(m)
	case s.Otherwise == "reject":
		return nil, step.Reject("%s", cmp.Or(s.Reason, "it does not meet the filter's condition"))
	}
	return nil, nil
}
