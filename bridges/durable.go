package bridges

import (
	"context"
	"regexp"

	"github.com/sluicemq/sluice/acquisition"
)

// durableState names the state that has the interest of the flow's own subscription.
const durableState = "subscription"

// A Durable is the subscription to a far topic that a flow keeps unless it names one.
type Durable struct {
	// Interest says what it collects, in the bridge's own form. It is empty if the flow has turned it off.
	Interest string
	// Withdraw ends the former interest of the subscription with that name. It returns the far
	// broker's refusal, which holds up nothing, apart from a failure to reach it.
	Withdraw func(ctx context.Context, name, former string) (refusal, err error)
}

// isNew reports whether there is a topic, and no subscription of the flow's has been collecting from it.
func (d *Durable) isNew(in acquisition.Intake) bool {
	return d != nil && (d.Interest == "" || d.Interest != string(in.State(durableState)))
}

var notInName = regexp.MustCompile(`[^\w-]`)

// OwnName returns a name at a far broker that is the same for life, and that no other flow of any hub has.
func OwnName(env acquisition.Env) string {
	const longest = 64
	flow := notInName.ReplaceAllString(env.Flow, "_")
	if flow != env.Flow || len(flow) > longest {
		flow = flow[:min(len(flow), longest)] + "-" + digest(env.Flow)
	}
	return "sluice-" + flow + "-" + env.Hub
}

// ownSubscription returns the name of the flow's own durable subscription, if it is to have
// one. It first ends what an earlier setting has left there, which would collect for ever.
func (s *Source[T]) ownSubscription(ctx context.Context, in acquisition.Intake) (string, error) {
	if s.Durable == nil {
		return "", nil
	}
	name, former, interest := OwnName(s.Env), string(in.State(durableState)), s.Durable.Interest
	if former != "" && former != interest {
		refusal, err := s.Durable.Withdraw(ctx, name, former)
		if err != nil {
			return "", err
		}
		if refusal != nil {
			s.Env.Log.Warn("bridge could not end its former subscription; remove it at the far broker", "subscription", name, "error", refusal)
		}
	}
	switch {
	case interest == "" && former == "":
		return "", nil
	case interest == "":
		return "", in.SetState(ctx, durableState, nil)
	case interest == former:
		return name, nil
	}
	s.Env.Log.Info("bridge subscribes durably", "subscription", name)
	return name, in.SetState(ctx, durableState, []byte(interest))
}

var topicPrefix = regexp.MustCompile(`^(/?topic/|topic://|jms\.topic\.)`)

// NamesTopic reports whether an address has a prefix by which JMS brokers know a topic.
func NamesTopic(address string) bool { return topicPrefix.MatchString(address) }
