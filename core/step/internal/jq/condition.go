package jq

import (
	"context"
	"errors"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// A Condition is the settings that pick messages by their content.
type Condition struct {
	Where *selector.Selector `yaml:"where" setting:"shorthand" doc:"A selector that must be true of the message. XPATH reads an XML body."`
	JQ    *Program           `yaml:"jq" doc:"A jq program whose first result for the JSON body must be neither false nor null."`
}

// Check refuses a condition that says nothing.
func (c Condition) Check() error {
	if c.Where == nil && c.JQ == nil {
		return errors.New("give where, jq or both")
	}
	return nil
}

// HasScript implements step.Scripted.
func (c Condition) HasScript() bool { return c.JQ != nil }

// A Subject is a message whose body is decoded once, however many conditions read it.
type Subject struct {
	Message     *message.Message
	document    any
	examination selector.Examination
}

// Holds reports whether the condition is true of s. One that cannot be decided is an error.
func (c Condition) Holds(ctx context.Context, s *Subject) (bool, error) {
	s.examination.Subject = selector.Subject{Message: s.Message, ID: s.Message.Serial, Deliveries: 1}
	matches, undecided := s.examination.Decide(ctx, c.Where)
	if c.JQ == nil || !matches && undecided == nil {
		return matches, undecided
	}
	holds, err := c.jqHolds(ctx, s)
	if undecided != nil && (holds || err != nil) {
		return false, undecided
	}
	return holds, err
}

func (c Condition) jqHolds(ctx context.Context, s *Subject) (_ bool, err error) {
	if s.document == nil {
		s.document, err = content.Document(s.Message)
		if err != nil {
			return false, err
		}
	}
	for result, err := range c.JQ.Run(ctx, s.Message, s.document) {
		return result != nil && result != false, err
	}
	return false, nil
}
