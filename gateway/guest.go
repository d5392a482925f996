package gateway

import (
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/gateway/internal/store"
	"github.com/sluicemq/sluice/internal/api"
)

// ownsUser reports whether a user comes from the file or the options, and not from the API.
func (c *Config) ownsUser(name string) bool {
	return name == c.options.User || c.fileNames(spec.Place{Kind: api.Users, Name: name})
}

// userStage says whether c ends the built-in guest. Any user in the file does: whoever
// wrote it there can add an administrator, and may well want none.
func (c *Config) userStage() store.Users {
	stage := store.NoUsers
	for name, account := range c.accessConfig().Users {
		if c.ownsUser(name) || c.canAdminister(account) {
			return store.GuestEnded
		}
		stage = store.UsersBesideGuest
	}
	return stage
}

// canAdminister reports whether an account is an administrator's that the HTTP API lets in.
func (c *Config) canAdminister(a access.Account) bool {
	takesCertificates := func(l plannedListener) bool { return l.protocol == "http" && l.TLS != nil && l.TLS.ClientCAFile != "" }
	return a.Admin && (a.Password != "" || a.PasswordHash != "" || slices.ContainsFunc(c.listeners, takesCertificates))
}

// hasGuest reports whether the built-in guest exists once c is in effect.
func (h *Hub) hasGuest(c *Config) bool {
	_, hidden := c.accessConfig().Users[access.GuestName]
	return !hidden && max(h.folder.Users(), c.userStage()) < store.GuestEnded
}

// hasAdministrator reports whether anyone can manage the hub once c is in effect.
func (h *Hub) hasAdministrator(c *Config) bool {
	for _, account := range c.accessConfig().Users {
		if c.canAdminister(account) {
			return true
		}
	}
	return h.hasGuest(c)
}
