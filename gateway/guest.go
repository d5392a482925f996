package gateway

import (
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// userStage says whether these users end the built-in guest. Any user in the file does: whoever
// wrote it there can add an administrator, and may well want none.
func userStage(accounts spec.AccountCounts) store.Users {
	switch {
	case accounts.Fixed > 0 || accounts.Administrators > 0:
		return store.GuestEnded
	case accounts.All > 0:
		return store.UsersBesideGuest
	}
	return store.NoUsers
}

// hasGuest reports whether the built-in guest exists beside these users.
func (h *Hub) hasGuest(accounts spec.AccountCounts) bool {
	return !accounts.NamedGuest && max(h.folder.Users(), userStage(accounts)) < store.GuestEnded
}
