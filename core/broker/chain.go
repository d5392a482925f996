package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/core/step"
)

// A Chain is steps that run in order.
type Chain []*Link

// Chains are those of a user or a flow: for what it sends, and for what it is given.
type Chains struct{ In, Out Chain }

// A Link is a step in a chain.
type Link struct {
	// Name is for errors, dead letters and metrics.
	Name string
	Step step.Step
	// Selector, if set, lets other messages past untouched.
	Selector *selector.Selector
	// DeadLetters makes a dead letter of what the step stops, and confirms it, in
	// place of refusing it to its sender.
	DeadLetters bool
	// Compulsory closes the ways around the step, such as a move, to all but its destination's
	// owner and administrators.
	Compulsory bool
	// Timeout bounds the step's work on one message, or on one part of one.
	Timeout time.Duration

	// Runs counts messages, Rejected and Failed those that it stopped.
	Runs, Rejected, Failed, Nanoseconds atomic.Uint64
}

// partsTimeouts is how many of its timeouts a step may spend on all the parts of one message.
const partsTimeouts = 60

// A stop is a link's refusal to let a message go on.
type stop struct {
	link   *Link
	reason Reason
	cause  error
}

func (s *stop) Error() string {
	if s.reason == Rejected {
		return fmt.Sprintf("step %s rejected the message: %v", s.link.Name, s.cause)
	}
	return fmt.Sprintf("step %s failed: %v", s.link.Name, s.cause)
}

// run passes a message down the chain, and leaves m as it is. A result that a link
// sends elsewhere skips the links after it. If any part of m is stopped, all is.
func (c Chain) run(m *message.Message, maxSize int64, way *passed) (results []*message.Message, _ *stop) {
	own := *m
	own.Properties = slices.Clone(m.Properties)
	current := []*message.Message{&own}
	for _, link := range c {
		var next []*message.Message
		tally, start := step.Tally{MaxSize: maxSize}, time.Now()
		for _, each := range current {
			if each.Destination != m.Destination || !link.Selector.Matches(&selector.Subject{Message: each, ID: each.Serial, Deliveries: 1}) {
				next = append(next, each)
				continue
			}
			made, err := link.run(each, maxSize)
			if err == nil && len(current) > 1 && time.Since(start)/partsTimeouts > link.Timeout {
				err = fmt.Errorf("the %d parts of the message took over %d times its timeout", len(current), partsTimeouts)
			}
			for i := 0; i < len(made) && err == nil; i++ {
				next, err = append(next, made[i]), tally.Add(made[i])
			}
			if way.step(link, m.Destination, made, err); err != nil {
				return nil, link.stop(err)
			}
		}
		current = next
	}
	return current, nil
}

func (l *Link) run(m *message.Message, maxSize int64) (made []*message.Message, err error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), l.Timeout)
	defer func() {
		if caught := recover(); caught != nil {
			made, err = nil, fmt.Errorf("panic: %v", caught)
		}
		cancel()
		l.Runs.Add(1)
		l.Nanoseconds.Add(uint64(time.Since(start)))
	}()
	sender, received := m.Sender, m.Received
	if made, err = l.Step.Run(ctx, m); err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("it took over %s; see its timeout", l.Timeout)
	} else if err != nil {
		return nil, err
	}
	for _, each := range made {
		if each.Sender, each.Received = sender, received; int64(len(each.Body)) > maxSize {
			return nil, step.Reject("its result has %d bytes, and limits.max_message_size is %s", len(each.Body), humanize.IBytes(uint64(maxSize)))
		}
	}
	return made, nil
}

func (l *Link) stop(cause error) *stop {
	if _, rejected := errors.AsType[*step.Rejection](cause); rejected {
		l.Rejected.Add(1)
		return &stop{l, Rejected, cause}
	}
	l.Failed.Add(1)
	return &stop{l, Failed, cause}
}

// runChain lets go of the lock while the steps run.
func (h *host) runChain(c Chain, m *message.Message, way *passed) ([]*message.Message, *stop) {
	h.flush()
	h.mu.Unlock()
	defer h.lock()
	return c.run(m, h.broker.limits.Load().MaxMessageSize, way)
}

// applyChains gives a connection those of its flow and its user.
func (c *Conn) applyChains() {
	flow, user := c.host.own.Flows[c.options.Flow], c.host.config.UserSteps[c.options.User.Name()]
	c.chains = Chains{In: slices.Concat(flow.In, user.In), Out: slices.Concat(user.Out, flow.Out)}
}

func (h *host) topicChain(d message.Destination) Chain {
	if chain, owned := h.channelChain(d); owned {
		return chain
	}
	if !h.topicSteps || !d.IsTopic() {
		return nil
	}
	exact, matched := h.configured(d)
	return exact.or(matched).Steps
}

func (c Chain) compulsory() bool {
	return slices.ContainsFunc(c, func(l *Link) bool { return l.Compulsory })
}

// checkBypass is for a user who would put a message on targets without its passing any steps.
func (h *host) checkBypass(user *access.User, to message.Destination, targets []*line) error {
	check := func(d message.Destination, chain Chain) error {
		if !chain.compulsory() || user != nil && h.governs(user, d) {
			return nil
		}
		return refuse(Forbidden, "%s authenticates what is sent to it, so only its owner or an administrator may move messages there", d)
	}
	err := check(to, h.topicChain(to))
	for i := 0; err == nil && i < len(targets); i++ {
		err = check(targets[i].destination(), targets[i].rules.steps)
	}
	return err
}

// slipsIn reports whether another exchange is passing on a message whose key names a topic with a compulsory step.
func (h *host) slipsIn(m *message.Message) bool {
	return !m.Destination.IsTopic() && h.topicChain(message.Topic(m.Destination.Key)).compulsory()
}
