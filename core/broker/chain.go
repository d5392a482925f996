package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// A namedChain is a destination's. Its name is the key that configures it, so all the
// destinations that one pattern covers have the same. A sender's has none.
type namedChain struct {
	name  string
	links Chain
}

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
	// Compulsory lets only its destination's owner and administrators bring another sender's
	// message there, as by a move.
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
	reason Reason // 0 if the step has only put the message off
	cause  error
}

func (s *stop) Error() string { return fmt.Sprintf("%s: %v", s.summary(), s.cause) }

func (s *stop) isDeferral() bool { return s.reason == 0 }

// summary quotes nothing of the message.
func (s *stop) summary() string {
	if s.isDeferral() {
		return fmt.Sprintf("step %s says to try later", s.link.Name)
	}
	if s.reason == Rejected {
		return fmt.Sprintf("step %s rejected the message", s.link.Name)
	}
	return fmt.Sprintf("step %s failed", s.link.Name)
}

// detail is for the message's dead letter.
func (s *stop) detail() string {
	if more, ok := errors.AsType[*step.Detailed](s.cause); ok {
		return s.Error() + "\n" + more.Detail
	}
	return s.Error()
}

// run passes a message down the chain, and leaves m as it is. A result that a link
// sends elsewhere skips the links after it. If any part of m is stopped, all is.
func (c Chain) run(m *message.Message, maxSize int64, way *passed, encrypted bool) (results []*message.Message, _ *stop) {
	ctx := context.Background()
	if encrypted {
		ctx = step.WithEncrypted(ctx)
	}
	own := *m
	own.Properties, own.Annotations = slices.Clone(m.Properties), ""
	current := []*message.Message{&own}
	for _, link := range c {
		var next []*message.Message
		tally, start := step.Tally{MaxSize: maxSize}, time.Now()
		for _, each := range current {
			if each.Destination != m.Destination {
				next = append(next, each)
				continue
			}
			chosen, err := link.chooses(each)
			if err != nil {
				way.step(link, m.Destination, nil, err)
				return nil, link.stop(fmt.Errorf("its selector cannot be decided: %w", err))
			}
			if !chosen {
				next = append(next, each)
				continue
			}
			made, err := link.run(ctx, each, maxSize)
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

func (l *Link) chooses(m *message.Message) (bool, error) {
	subject := selector.Subject{Message: m, ID: m.Serial, Deliveries: 1}
	if l.Selector == nil || !l.Selector.Costly() {
		return l.Selector.Decide(&subject)
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.Timeout)
	defer cancel()
	return (&selector.Examination{Subject: subject}).Decide(ctx, l.Selector)
}

func (l *Link) run(ctx context.Context, m *message.Message, maxSize int64) (made []*message.Message, err error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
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
		each.Sender, each.Received, each.Seal, each.Annotations = sender, received, "", ""
		if int64(len(each.Body)) > maxSize {
			return nil, step.Reject("its result has %d bytes, and limits.max_message_size is %s", len(each.Body), humanize.IBytes(uint64(maxSize)))
		}
	}
	return made, nil
}

func (l *Link) stop(cause error) *stop {
	if _, deferred := errors.AsType[*step.Deferral](cause); deferred {
		return &stop{link: l, cause: cause}
	}
	if _, rejected := errors.AsType[*step.Rejection](cause); rejected {
		l.Rejected.Add(1)
		return &stop{l, Rejected, cause}
	}
	l.Failed.Add(1)
	return &stop{l, Failed, cause}
}

// runChain lets go of the lock while the steps run.
func (h *host) runChain(c Chain, m *message.Message, way *passed, encrypted bool) ([]*message.Message, *stop) {
	h.flush()
	h.mu.Unlock()
	defer h.lock()
	return c.run(m, h.broker.limits.Load().MaxMessageSize, way, encrypted)
}

// applyChains gives a connection those of its flow and its user.
func (c *Conn) applyChains() {
	flow, user := c.host.own.Flows[c.options.Flow], c.host.config.UserSteps[c.options.User.Name()]
	c.chains = Chains{In: slices.Concat(flow.In, user.In), Out: slices.Concat(user.Out, flow.Out)}
}

// chainOfSender returns the steps of the flow or the user that sent m.
func (h *host) chainOfSender(m *message.Message) Chain {
	flow, isFlow := strings.CutPrefix(m.Sender, FlowUserPrefix)
	if isFlow {
		// A flow's first name is its ID, so that serves a letter which notes none.
		if name, known := h.journal.Get(flowNameTable, cmp.Or(annotationsOf(m).flowID, flow)); known {
			flow = name
		}
	}
	if isFlow && h.own.Flows[flow].In != nil {
		return h.own.Flows[flow].In
	}
	return h.config.UserSteps[m.Sender].In
}

// FlowUserPrefix and a flow's name make the user that it connects as.
const FlowUserPrefix = "flow:"

// chainAt returns the steps of a queue or a topic: those of its exact name, or else of the longest pattern that has any.
func (h *host) chainAt(d message.Destination) namedChain {
	if chain, owned := h.channelChain(d); owned {
		return namedChain{d.String(), chain}
	}
	steps, patterns := func(key string) Chain { return h.own.Queues[key].Steps }, h.queuePatterns
	switch {
	case d.IsTopic() && h.topicSteps:
		steps, patterns = func(key string) Chain { return h.own.Topics[key].Steps }, h.topicPatterns
	case !d.IsQueue() || reserved(d.Key):
		return namedChain{}
	}
	if exact := steps(d.Key); exact != nil {
		return namedChain{d.String(), exact}
	}
	for _, pattern := range patterns {
		if access.Match(pattern, d.Key) && steps(pattern) != nil {
			return namedChain{message.Destination{Exchange: d.Exchange, Key: pattern}.String(), steps(pattern)}
		}
	}
	return namedChain{}
}

func (c Chain) compulsory() bool {
	return slices.ContainsFunc(c, func(l *Link) bool { return l.Compulsory })
}

// checkBypass is for an agent, if there is one, who brings another sender's message to a chain of d.
func (h *host) checkBypass(by *agent, d message.Destination, chain Chain) *Error {
	if by == nil || !chain.compulsory() || by.user != nil && h.governs(by.user, d) {
		return nil
	}
	return refuse(Forbidden, "%s authenticates what is sent to it, so only its owner or an administrator may move messages there", d)
}
