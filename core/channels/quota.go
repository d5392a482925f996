package channels

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
)

// Any user may make temporary destinations and prepare transactions, with no right to
// withhold. Anyone can become the community's guest or a registered member, so for those it is bounded.
const (
	maxGuestsQueues  = 10  // on a connection, since all outsiders share the name
	maxMembersQueues = 100 // on all its connections
	maxGuestsReplies = 100
	maxSubscriptions = 50
)

func (n *namespace) isGuest(user *access.User) bool {
	return n.state.IsGuest(user.Name()) && !user.Admin()
}

// QuotaOf implements broker.Namespace.
func (n *namespace) QuotaOf(user *access.User) *policy.Quota {
	guest := n.isGuest(user)
	if !guest && user.Registration() == "" {
		return nil
	}
	limits := n.state.Limits()
	quota := &policy.Quota{Temporary: maxMembersQueues, MaxMessages: limits.InboxMessages, MaxBytes: limits.InboxBytes}
	if guest {
		quota.Temporary, quota.Anonymous = maxGuestsQueues, true
	}
	return quota
}

// CheckSubscription implements broker.Namespace. A member's subscriptions to channels need no right to create, so they are bounded.
func (n *namespace) CheckSubscription(user *access.User) error {
	held := 0
	for q := range n.host.Queues() {
		if q.User == user.Name() && naming.IsChannelName(q.Source) {
			held++
		}
	}
	if held >= maxSubscriptions && !user.Admin() {
		return refusal.New(refusal.Full, "a member may have %d subscriptions straight to channels' topics", maxSubscriptions)
	}
	return nil
}
