package rabbitapi

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
)

var permissionRoutes = []route{
	{"GET permissions", administrator, listPermissions},
	{"GET users/{user}/permissions", administrator, listPermissions},
	{"GET vhosts/{vhost}/permissions", administrator, listPermissions},
	{"GET permissions/{vhost}/{user}", administrator, getPermissions},
	{"PUT permissions/{vhost}/{user}", administrator, missingIsBad(putPermissions)},
	{"DELETE permissions/{vhost}/{user}", administrator, deletePermissions},

	{"GET topic-permissions", administrator, listTopicPermissions},
	{"GET users/{user}/topic-permissions", administrator, listTopicPermissions},
	{"GET vhosts/{vhost}/topic-permissions", administrator, listTopicPermissions},
	{"GET topic-permissions/{vhost}/{user}", administrator, listTopicPermissions},
	{"PUT topic-permissions/{vhost}/{user}", administrator, missingIsBad(putTopicPermissions)},
	{"DELETE topic-permissions/{vhost}/{user}", administrator, deleteTopicPermissions},
	{"DELETE topic-permissions/{vhost}/{user}/{name}", administrator, deleteTopicPermissions},
}

// grantees returns the account of the path's user, or else all. It fails if the path names a missing virtual host.
func grantees(c *call) ([]manage.Account, error) {
	if vhost := c.param("vhost"); vhost != "" {
		if _, err := c.operator.VHostSettings(vhost); err != nil {
			return nil, err
		}
	}
	if c.param("user") == "" {
		return c.operator.Accounts()
	}
	account, err := c.operator.Account(c.param("user"))
	return []manage.Account{account}, err
}

// keysWithin returns a map's virtual hosts in order: the given one, or with "" all.
func keysWithin[V any](vhost string, byVHost map[string]V) []string {
	if vhost == "" {
		return slices.Sorted(maps.Keys(byVHost))
	}
	if _, found := byVHost[vhost]; found {
		return []string{vhost}
	}
	return nil
}

func permissionsOf(accounts []manage.Account, within string) []rabbitdef.Permissions {
	all := []rabbitdef.Permissions{}
	for _, a := range accounts {
		for _, vhost := range keysWithin(within, a.Permissions) {
			p := a.Permissions[vhost]
			all = append(all, rabbitdef.Permissions{User: a.Name, VHost: vhost, Configure: &p.Configure, Write: &p.Write, Read: &p.Read})
		}
	}
	return all
}

func topicPermissionsOf(accounts []manage.Account, within string) []rabbitdef.TopicPermissions {
	all := []rabbitdef.TopicPermissions{}
	for _, a := range accounts {
		for _, vhost := range keysWithin(within, a.TopicPermissions) {
			for _, exchange := range slices.Sorted(maps.Keys(a.TopicPermissions[vhost])) {
				p := a.TopicPermissions[vhost][exchange]
				all = append(all, rabbitdef.TopicPermissions{User: a.Name, VHost: vhost, Exchange: &exchange, Write: &p.Write, Read: &p.Read})
			}
		}
	}
	return all
}

func listPermissions(c *call) error {
	accounts, err := grantees(c)
	if err != nil {
		return err
	}
	return writeList(c, permissionsOf(accounts, c.param("vhost")), func(p rabbitdef.Permissions) string { return p.User })
}

func getPermissions(c *call) error {
	accounts, err := grantees(c)
	if err != nil {
		return err
	}
	found := permissionsOf(accounts, c.param("vhost"))
	if len(found) == 0 {
		return errNotFound
	}
	return writeJSON(c, found[0])
}

func listTopicPermissions(c *call) error {
	accounts, err := grantees(c)
	if err != nil {
		return err
	}
	found := topicPermissionsOf(accounts, c.param("vhost"))
	if len(found) == 0 && c.param("vhost") != "" && c.param("user") != "" {
		return errNotFound
	}
	return writeList(c, found, func(p rabbitdef.TopicPermissions) string { return p.User })
}

func setPermissions(e *manage.Editor, p rabbitdef.Permissions) (created bool, _ error) {
	settings, err := p.Settings()
	if err != nil {
		return false, badRequest("the permissions of %.255q in %.255q: %v", p.User, p.VHost, err)
	}
	return e.SetPermissions(p.VHost, p.User, settings)
}

func setTopicPermissions(e *manage.Editor, p rabbitdef.TopicPermissions) (created bool, _ error) {
	settings, err := p.Settings()
	if err != nil {
		return false, badRequest("the topic permissions of %.255q in %.255q: %v", p.User, p.VHost, err)
	}
	return e.SetTopicPermissions(p.VHost, p.User, *p.Exchange, settings)
}

func putPermissions(c *call) error {
	p, err := readJSON[rabbitdef.Permissions](c)
	if err != nil {
		return err
	}
	p.VHost, p.User = c.param("vhost"), c.param("user")
	return c.put(func(e *manage.Editor) (bool, error) { return setPermissions(e, p) })
}

func putTopicPermissions(c *call) error {
	p, err := readJSON[rabbitdef.TopicPermissions](c)
	if err != nil {
		return err
	}
	p.VHost, p.User = c.param("vhost"), c.param("user")
	return c.put(func(e *manage.Editor) (bool, error) { return setTopicPermissions(e, p) })
}

func deletePermissions(c *call) error {
	return c.edit(func(e *manage.Editor) error { return e.ClearPermissions(c.param("vhost"), c.param("user")) })
}

func deleteTopicPermissions(c *call) error {
	return c.edit(func(e *manage.Editor) error {
		return e.ClearTopicPermissions(c.param("vhost"), c.param("user"), c.param("name"))
	})
}
