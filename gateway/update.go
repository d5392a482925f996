package gateway

import (
	"errors"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/flows"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/gateway/internal/steps"
)

// An update is changes to the active definitions, with their steps opened and their flows built.
// Unlike a replacement, it leaves all other definitions alone.
type update struct {
	hub     *Hub
	diff    *spec.Diff
	chains  steps.Chains
	flows   flows.Table
	changes []policy.Change
}

func (h runtime) PrepareDiff(diff *spec.Diff) (_ catalog.Pending, err error) {
	set := h.Active()
	if diff.NeedsWholeConfig() || h.hasGuest(diff.Accounts) != h.hasGuest(set.Accounts()) {
		return h.Prepare(set.With(diff))
	}
	u := &update{hub: h.Hub, diff: diff}
	u.chains, err = h.steps.Open(diff.StepLists(), set.Settings.Limits.MaxMessageSize)
	if err != nil {
		return nil, err
	}
	u.changes = diff.BrokerChanges(u.chains.Of)
	err = h.broker.CheckUpdate(u.changes...)
	if err == nil {
		u.flows, err = h.flows.BuildDiff(diff)
	}
	if err != nil {
		return nil, errors.Join(err, u.Abort())
	}
	return u, nil
}

func (u *update) Abort() error {
	u.hub.steps.Discard(u.chains)
	return nil
}

func (u *update) Commit() error {
	h := u.hub
	h.active.Load().Commit(u.diff)
	var err error
	if u.diff.Has(spec.Users) {
		err = u.commitUsers()
	}
	err = errors.Join(err, h.broker.Update(u.changes...))
	h.flows.StopReplaced(u.flows)
	h.steps.Commit(u.chains)
	h.flows.Start(u.flows)
	if len(u.flows) > 0 {
		h.publish()
	}
	h.announcePlan()
	return err
}

func (u *update) commitUsers() error {
	h := u.hub
	set, err := h.active.Load(), h.folder.NoteUsers(userStage(u.diff.Accounts))
	if changed, removed, ok := set.ChangedAccounts(u.diff); ok {
		err = errors.Join(err, h.users.Update(changed, removed))
	} else {
		err = errors.Join(err, h.users.Replace(h.accessConfig(set)))
	}
	for _, change := range u.diff.Changes {
		if change.Kind != spec.Users || change.Old == nil {
			continue
		}
		var account access.Account
		if change.New != nil {
			account = change.New.User.Account
		}
		h.revokeTokensIfChanged(change.Name, change.Old.User.Account, account)
	}
	return err
}
