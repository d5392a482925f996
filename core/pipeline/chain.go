// Package pipeline runs configured steps on a message, in order and within their limits. It takes
// no lock, and does not know where the results go. It is not API.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
)

// A Chain is steps that run in order.
type Chain []*Step

// A NamedChain is a destination's. Its name is the key that configures it, so all the
// destinations that one pattern covers have the same. A sender's has none.
type NamedChain struct {
	Name  string
	Steps Chain
}

// Chains are those of a user or a flow: for what it sends, and for what it is given.
type Chains struct{ In, Out Chain }

// Run passes a message down the chain, and leaves m as it is. A result that a step
// sends elsewhere skips the steps after it. If any part of m is stopped, all is.
func (c Chain) Run(m *message.Message, maxSize int64, encrypted bool, observe Observer) (results []*message.Message, _ *Stop) {
	ctx := context.Background()
	if encrypted {
		ctx = step.WithEncrypted(ctx)
	}
	own := *m
	own.Properties, own.Annotations = slices.Clone(m.Properties), ""
	current := []*message.Message{&own}
	for _, s := range c {
		var next []*message.Message
		tally, start := step.Tally{MaxSize: maxSize}, time.Now()
		for _, each := range current {
			if each.Destination != m.Destination {
				next = append(next, each)
				continue
			}
			chosen, err := s.chooses(each)
			if err != nil {
				observe.note(s, m.Destination, nil, err)
				return nil, s.StopFor(fmt.Errorf("its selector cannot be decided: %w", err))
			}
			if !chosen {
				next = append(next, each)
				continue
			}
			made, err := s.run(ctx, each, maxSize)
			if err == nil && len(current) > 1 && time.Since(start)/partsTimeouts > s.Timeout {
				err = fmt.Errorf("the %d parts of the message took over %d times its timeout", len(current), partsTimeouts)
			}
			for i := 0; i < len(made) && err == nil; i++ {
				next, err = append(next, made[i]), tally.Add(made[i])
			}
			observe.note(s, m.Destination, made, err)
			if err != nil {
				return nil, s.StopFor(err)
			}
		}
		current = next
	}
	return current, nil
}

// Compulsory reports whether any of the steps is.
func (c Chain) Compulsory() bool {
	return slices.ContainsFunc(c, func(s *Step) bool { return s.Compulsory })
}

// Preview returns what the chain makes of a message on its way out. The error says why that is nothing.
func (c Chain) Preview(m *message.Message, maxSize int64) (*message.Message, error) {
	switch result, stopped := c.RunOut(m, maxSize, false); {
	case result != nil:
		return result, nil
	case stopped == nil:
		return nil, errors.New("the flow would send nothing, since a step filters this message out")
	case stopped.Deferred:
		return nil, errors.New("the flow would try this message later: " + stopped.Error())
	default:
		return nil, errors.New("the flow would dead-letter this message: " + stopped.Detail())
	}
}

// An Observer is told what a step has made of a message at a destination. It may be nil.
type Observer func(s *Step, at message.Destination, made []*message.Message, err error)

func (o Observer) note(s *Step, at message.Destination, made []*message.Message, err error) {
	if o != nil {
		o(s, at, made, err)
	}
}

// RunOut is Run for a message on its way to a reader, which has to stay one message for the same destination.
// Both results are nil if a step has filtered it out.
func (c Chain) RunOut(m *message.Message, maxSize int64, encrypted bool) (*message.Message, *Stop) {
	switch results, stopped := c.Run(m, maxSize, encrypted, nil); {
	case stopped != nil || len(results) == 0:
		return nil, stopped
	case len(results) > 1 || results[0].Destination != m.Destination:
		return nil, &Stop{}
	default:
		return results[0], nil
	}
}
