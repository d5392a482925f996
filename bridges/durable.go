package bridges

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/sluicemq/sluice/acquisition"
)

// durableState names the stored state that holds the Definition of the flow's own subscription.
const durableState = "subscription"

// A Durable is the subscription to a far topic that a flow keeps unless it names one.
type Durable struct {
	// Definition says what it collects, in the bridge's own form. It is empty if the flow has turned it off.
	Definition string
	// Unsubscribe removes the subscription with that name and its former definition. A refusal by the far broker,
	// which is only logged, is returned apart from a failure to reach it.
	Unsubscribe func(ctx context.Context, name, former string) (refusal, err error)
	// Unbind, if the far broker can do that, stops it from collecting, deletes it if it is empty, and returns how many messages it keeps.
	Unbind func(ctx context.Context, name, former string) (kept int, err error)
}

// isNew reports whether there is a topic, and no subscription of the flow's has been collecting from it.
func (d *Durable) isNew(in acquisition.Intake) bool {
	return d != nil && (d.Definition == "" || d.Definition != string(in.State(durableState)))
}

var notInName = regexp.MustCompile(`[^\w-]`)

// UniqueName returns a name for the flow at a far broker. It never changes, and no other flow of any hub has it.
func UniqueName(env acquisition.Env) string {
	const longest = 64
	flow := notInName.ReplaceAllString(env.Flow, "_")
	if flow != env.Flow || len(flow) > longest {
		flow = flow[:min(len(flow), longest)] + "-" + digest(env.Flow)
	}
	return "sluice-" + flow + "-" + env.Hub
}

// ownSubscription returns the name of the flow's own durable subscription, or "" if it has none. It first removes
// a subscription that was made with earlier settings, which would otherwise collect for ever.
func (s *Source[T]) ownSubscription(ctx context.Context, in acquisition.Intake) (string, error) {
	if s.Durable == nil {
		return "", nil
	}
	name, former, definition := UniqueName(s.Env), string(in.State(durableState)), s.Durable.Definition
	if former != "" && former != definition {
		refusal, err := s.Durable.Unsubscribe(ctx, name, former)
		if err != nil {
			return "", err
		}
		if refusal != nil {
			s.Env.Log.Warn("bridge could not end its former subscription; remove it at the far broker", "subscription", name, "error", refusal)
		}
	}
	switch {
	case definition == "" && former == "":
		return "", nil
	case definition == "":
		return "", in.SetState(ctx, durableState, nil)
	case definition == former:
		return name, nil
	}
	s.Env.Log.Info("bridge subscribes durably", "subscription", name)
	return name, in.SetState(ctx, durableState, []byte(definition))
}

// Retire implements acquisition.Retirer.
func (s *Source[T]) Retire(ctx context.Context, state func(string) []byte) error {
	name, former := UniqueName(s.Env), string(state(durableState))
	if s.Leftover != "" {
		return fmt.Errorf("%s keeps %s", s.Env.Target, s.Leftover)
	}
	if s.Durable == nil || former == "" {
		return nil
	}
	if err := s.endSubscription(ctx, name, former); err != nil {
		return fmt.Errorf("%s keeps the subscription %s; put the flow back, or remove the subscription there: %w", s.Env.Target, name, err)
	}
	s.Env.Log.Info("bridge has removed its subscription", "subscription", name)
	return nil
}

// endSubscription deletes it only if it is empty.
func (s *Source[T]) endSubscription(ctx context.Context, name, former string) error {
	if s.Durable.Unbind != nil {
		kept, err := s.Durable.Unbind(ctx, name, former)
		if kept > 0 {
			return fmt.Errorf("it has stopped collecting, and holds %d messages", kept)
		}
		return err
	}
	if former != s.Durable.Definition {
		return errors.New("it was made with other settings")
	}
	if err := s.subscribe(ctx, Start{Name: name}, cursor{}); err != nil {
		return err
	}
	s.awaitMore(ctx, idleTimeout)
	if s.open.ready() {
		return errors.New("it holds messages, and goes on collecting")
	}
	if err := cmp.Or(s.failure(ctx), s.Close()); err != nil {
		return err
	}
	refusal, err := s.Durable.Unsubscribe(ctx, name, former)
	return cmp.Or(err, refusal)
}

var topicPrefix = regexp.MustCompile(`^(/?topic/|topic://|jms\.topic\.)`)

// HasTopicPrefix reports whether an address has a prefix by which JMS brokers know a topic.
func HasTopicPrefix(address string) bool { return topicPrefix.MatchString(address) }
