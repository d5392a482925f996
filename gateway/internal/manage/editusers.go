package manage

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

// everything is the permissions of a user who has every right, and of whoever makes a virtual host.
var everything = access.Permissions{Configure: ".*", Write: ".*", Read: ".*"}

// guestAccount is the built-in guest as RabbitMQ's API shows it, and as it is defined once that API changes it.
// Its well-known password has a fixed salt, so that every node exports the same hash.
var guestAccount = access.Account{PasswordHash: access.RabbitSHA256Prefix + "c2FsdDRwMuw4kgNZhm0cEYx1m4NAR6BCdplxDdFbnDjbRIKq", Admin: true, LoopbackOnly: true}

// An editedUser has maps of its own.
type editedUser struct {
	access.Account
	// before is nil for a new user.
	before *access.Account
	// forced is defined even if nothing has changed.
	forced bool
}

func userPlace(name string) spec.Place { return spec.Place{Kind: spec.Users, Name: name} }

// accountIn also finds the built-in guest, if there is one.
func accountIn(set *spec.Set, builtInGuest bool, name string) (_ access.Account, found bool) {
	if builtInGuest && name == access.GuestName {
		return guestAccount, true
	}
	return set.Account(name)
}

// user returns nil if there is none of that name.
func (e *Editor) user(name string) *editedUser {
	if u, edited := e.users[name]; edited {
		return u
	}
	account, found := accountIn(e.draft.Set, e.builtInGuest, name)
	if !found {
		return nil
	}
	u := &editedUser{Account: account, before: &account}
	u.Permissions, u.TopicPermissions = maps.Clone(account.Permissions), maps.Clone(account.TopicPermissions)
	for vhost, byExchange := range u.TopicPermissions {
		u.TopicPermissions[vhost] = maps.Clone(byExchange)
	}
	e.users[name] = u
	return u
}

func (e *Editor) existingUser(name string) (*editedUser, error) {
	if err := e.operator.needAdmin(); err != nil {
		return nil, err
	}
	if u := e.user(name); u != nil {
		return u, nil
	}
	return nil, errorf(NotFound, "there is no user %.255q", name)
}

// PutUser makes a user who has no permissions yet, if there is none of that name, and then calls EditUser.
func (e *Editor) PutUser(name string, edit func(*access.Account) error) (created bool, _ error) {
	if err := cmp.Or(e.operator.needAdmin(), checkName(userPlace(name))); err != nil {
		return false, err
	}
	created = e.user(name) == nil
	if created {
		// As in RabbitMQ, guest is local whoever has made it.
		e.users[name] = &editedUser{Account: access.Account{Permissions: map[string]access.Permissions{}, LoopbackOnly: name == access.GuestName}}
	}
	return created, e.EditUser(name, edit)
}

// EditUser lets edit change a user's password, tags and limits. As in RabbitMQ, a tag gives and takes no right to messages.
func (e *Editor) EditUser(name string, edit func(*access.Account) error) error {
	u, err := e.existingUser(name)
	if err != nil {
		return err
	}
	old := u.Account
	if err := edit(&u.Account); err != nil {
		return errorf(Invalid, "user %q: %v", name, err)
	}
	switch {
	case slices.Equal(old.AllTags(), u.AllTags()):
		u.Tags, u.Admin, u.Monitor = old.Tags, old.Admin, old.Monitor
	case old.HasEveryRight() && !u.Admin:
		e.spellOutEveryRight(u)
	case !old.Admin && u.Admin && u.Permissions == nil:
		u.ManageOnly = true
	}
	return nil
}

// spellOutEveryRight gives a user permissions in each virtual host, in place of patterns and groups.
func (e *Editor) spellOutEveryRight(u *editedUser) {
	u.Permissions, u.Grants, u.Groups = map[string]access.Permissions{}, access.Grants{}, nil
	for _, vhost := range slices.AppendSeq(e.draft.Set.VHosts(), maps.Keys(e.hosts)) {
		u.Permissions[vhost] = everything
	}
}

// DeleteUser ends the user's connections too.
func (e *Editor) DeleteUser(name string) error {
	if _, err := e.existingUser(name); err != nil {
		return err
	}
	if e.builtInGuest && name == access.GuestName {
		return errorf(Conflict, "that would leave the hub without an administrator who can log in; make another one first")
	}
	e.users[name] = nil
	return e.draft.Put(userPlace(name), config.Section{})
}

// grantee returns a user whose rights are permissions, or can become permissions without a change of meaning.
func (e *Editor) grantee(vhost, name string) (*editedUser, error) {
	u, err := e.existingUser(name)
	switch err := cmp.Or(err, e.needVHost(vhost)); {
	case err != nil:
		return nil, err
	case u.Permissions != nil:
	case u.HasEveryRight():
		e.spellOutEveryRight(u)
	case u.HasPatterns():
		return nil, errorf(Conflict, "the rights of user %q are patterns or groups, which permissions cannot join; change them under /api/v1/users", name)
	default:
		u.Permissions = map[string]access.Permissions{}
	}
	return u, nil
}

// SetPermissions replaces a user's in one virtual host.
func (e *Editor) SetPermissions(vhost, user string, permissions access.Permissions) (created bool, _ error) {
	if u, err := e.existingUser(user); err == nil && u.HasEveryRight() && permissions == everything {
		return false, e.needVHost(vhost)
	}
	u, err := e.grantee(vhost, user)
	if err != nil {
		return false, err
	}
	_, had := u.Permissions[vhost]
	u.Permissions[vhost] = permissions
	return !had, nil
}

// ClearPermissions takes away a user's in one virtual host.
func (e *Editor) ClearPermissions(vhost, user string) error {
	u, err := e.grantee(vhost, user)
	if err != nil {
		return err
	}
	if _, had := u.Permissions[vhost]; !had {
		return errorf(NotFound, "user %q has no permissions in the virtual host %q", user, vhost)
	}
	delete(u.Permissions, vhost)
	return nil
}

// SetTopicPermissions replaces a user's on one exchange. first says that the user had none in the virtual host.
func (e *Editor) SetTopicPermissions(vhost, user, exchange string, permissions access.TopicPermissions) (first bool, _ error) {
	u, err := e.grantee(vhost, user)
	if err != nil {
		return false, err
	}
	if u.TopicPermissions == nil {
		u.TopicPermissions = map[string]map[string]access.TopicPermissions{}
	}
	first = len(u.TopicPermissions[vhost]) == 0
	if first {
		u.TopicPermissions[vhost] = map[string]access.TopicPermissions{}
	}
	u.TopicPermissions[vhost][exchange] = permissions
	return first, nil
}

// ClearTopicPermissions takes away a user's on one exchange, or with "" on all in the virtual host.
func (e *Editor) ClearTopicPermissions(vhost, user, exchange string) error {
	u, err := e.existingUser(user)
	if err != nil {
		return err
	}
	if len(u.TopicPermissions[vhost]) == 0 {
		return errorf(NotFound, "user %q has no topic permissions in the virtual host %q", user, vhost)
	}
	delete(u.TopicPermissions[vhost], exchange)
	if exchange == "" || len(u.TopicPermissions[vhost]) == 0 {
		delete(u.TopicPermissions, vhost)
	}
	return nil
}

// keepGuest defines the built-in guest, which another administrator would end. RabbitMQ's scripts add one, and carry on as guest.
func (e *Editor) keepGuest() {
	if !e.builtInGuest {
		return
	}
	for name, u := range e.users {
		if u != nil && u.Admin && name != access.GuestName {
			e.user(access.GuestName).forced = true
			return
		}
	}
}

// accountSettings are the keys of a user that an Editor writes. It leaves the others alone.
type accountSettings struct {
	PasswordHash     string                                 `json:"password_hash,omitempty"`
	Admin            bool                                   `json:"admin,omitempty"`
	ManageOnly       bool                                   `json:"manage_only,omitempty"`
	Monitor          bool                                   `json:"monitor,omitempty"`
	LoopbackOnly     bool                                   `json:"loopback_only,omitempty"`
	Tags             []string                               `json:"tags,omitzero"`
	MaxConnections   *int                                   `json:"max_connections,omitempty"`
	MaxChannels      *int                                   `json:"max_channels,omitempty"`
	Permissions      map[string]api.Permissions             `json:"permissions,omitzero"`
	TopicPermissions map[string]map[string]topicPermissions `json:"topic_permissions,omitempty"`
}

type topicPermissions struct {
	Write string `json:"write"`
	Read  string `json:"read"`
}

var (
	accountKeys = []string{
		"password_hash", "admin", "manage_only", "monitor", "loopback_only", "tags", "max_connections", "max_channels", "permissions", "topic_permissions",
	}
	patternKeys = []string{"read", "write", "create", "vhosts", "groups"}
)

func settingsOfAccount(a access.Account) accountSettings {
	s := accountSettings{
		PasswordHash: a.PasswordHash, Admin: a.Admin, ManageOnly: a.ManageOnly, Monitor: a.Monitor, LoopbackOnly: a.LoopbackOnly, Tags: a.Tags,
		MaxConnections: a.MaxConnections, MaxChannels: a.MaxChannels, TopicPermissions: map[string]map[string]topicPermissions{},
	}
	if a.Permissions != nil {
		s.Permissions = map[string]api.Permissions{}
	}
	for vhost, p := range a.Permissions {
		s.Permissions[vhost] = api.Permissions(p)
	}
	for vhost, byExchange := range a.TopicPermissions {
		s.TopicPermissions[vhost] = map[string]topicPermissions{}
		for exchange, p := range byExchange {
			s.TopicPermissions[vhost][exchange] = topicPermissions(p)
		}
	}
	return s
}

func (e *Editor) flushUser(name string, u *editedUser) error {
	if u == nil || !u.forced && u.before != nil && reflect.DeepEqual(*u.before, u.Account) {
		return nil
	}
	stored, err := e.draft.Stored(userPlace(name))
	if err != nil {
		return err
	}
	settings, err := catalog.SettingsOf(settingsOfAccount(u.Account))
	if err != nil {
		return err
	}
	for key, value := range stored.Keys() {
		if replaced := slices.Contains(accountKeys, key) || u.Permissions != nil && slices.Contains(patternKeys, key); !replaced {
			settings.Set(value, key)
		}
	}
	return e.putSettings(userPlace(name), settings)
}
