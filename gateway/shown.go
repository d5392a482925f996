package gateway

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

// definitions returns every entry of the configuration, without its secrets.
func (c *Config) definitions() []api.Definition {
	var all []api.Definition
	add := func(vhost string, in config.Section, kinds ...string) {
		for _, kind := range kinds {
			for name, value := range in.Key(kind).Keys() {
				d := api.Definition{Kind: kind, VHost: vhost, Name: name, Owner: api.ByFile, Settings: []byte("{}")}
				if c.made[spec.Place{Kind: kind, VHost: vhost, Name: name}].Present() {
					d.Owner = api.ByAPI
				}
				if kind != api.VHosts && value.IsMapping() {
					d.Settings = value.Rewritten(c.options.shownValue).JSON()
				}
				all = append(all, d)
			}
		}
	}
	inVHost := []string{api.Queues, api.Topics, api.Exchanges, api.Flows}
	add("", c.root, api.VHosts, api.Users, api.Groups)
	add(broker.DefaultHost, c.root, inVHost...)
	for name, vhost := range c.root.Key(api.VHosts).Keys() {
		add(name, vhost, inVHost...)
	}
	slices.SortFunc(all, func(a, b api.Definition) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func (c *Config) shownUsers(users access.Config) []api.User {
	accounts := maps.Clone(users.Users)
	if users.Guest {
		accounts["guest"] = access.Account{Password: "guest", Admin: true}
	}
	var all []api.User
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		a := accounts[name]
		user := api.User{
			Name: name, Owner: api.ByHub, Admin: a.Admin, ManageOnly: a.ManageOnly, Monitor: a.Monitor, HasPassword: a.Password != "" || a.PasswordHash != "",
			Groups: append([]string{}, a.Groups...), Rights: map[string]api.Rights{broker.DefaultHost: api.Rights(a.Rights)},
		}
		if at := c.root.At(api.Users, name); at.Sealed() {
			user.Owner = api.ByAPI
		} else if at.Present() {
			user.Owner = api.ByFile
		}
		for vhost, rights := range a.VHosts {
			user.Rights[vhost] = api.Rights(rights)
		}
		if a.Permissions != nil {
			user.Permissions = map[string]api.Permissions{}
		}
		for vhost, permissions := range a.Permissions {
			user.Permissions[vhost] = api.Permissions(permissions)
		}
		all = append(all, user)
	}
	return all
}

func (c chains) shown() (all []admin.Step) {
	for owner, steps := range c {
		for _, s := range steps {
			all = append(all, admin.Step{Link: s.Link, VHost: owner.vhost, On: owner.name})
		}
	}
	return all
}

// shownDefinitions implements admin.Definitions.
type shownDefinitions struct {
	config *Config
	users  access.Config
	all    []api.Definition
}

func (s shownDefinitions) Find(p spec.Place) *api.Definition {
	i, found := slices.BinarySearchFunc(s.all, p, func(d api.Definition, p spec.Place) int {
		return spec.Place{Kind: d.Kind, VHost: d.VHost, Name: d.Name}.Compare(p)
	})
	if !found {
		return nil
	}
	return &s.all[i]
}

func (s shownDefinitions) All() []api.Definition { return s.all }

func (s shownDefinitions) VHosts() []string {
	return append([]string{broker.DefaultHost}, slices.Sorted(maps.Keys(s.config.settings.VHosts))...)
}

func (s shownDefinitions) Users() []api.User { return s.config.shownUsers(s.users) }

func (s shownDefinitions) Account(user string) access.Account { return s.users.Users[user] }

func (s shownDefinitions) Alias(vhost, name string) (message.Destination, bool) {
	d, found := s.config.aliases[aliasKey{vhost, name}]
	return d, found
}

func (s shownDefinitions) AliasesOf(vhost string, d message.Destination) (names []string) {
	for alias, to := range s.config.aliases {
		if alias.VHost == vhost && to == d {
			names = append(names, alias.Name)
		}
	}
	return names
}
