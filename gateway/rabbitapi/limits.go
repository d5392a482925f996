package rabbitapi

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
)

var limitRoutes = []route{
	{"GET vhost-limits", management, listOf(readHostLimits, limits.owner)},
	{"GET vhost-limits/{vhost}", management, listOf(readHostLimits, limits.owner)},
	{"PUT vhost-limits/{vhost}/{name}", administrator, inVHost(putLimit(editHostLimits))},
	{"DELETE vhost-limits/{vhost}/{name}", administrator, namingTheMissing(deleteLimit(editHostLimits))},
	{"GET user-limits", management, listOf(readUserLimits, limits.owner)},
	{"GET user-limits/{user}", management, listOf(readUserLimits, limits.owner)},
	{"PUT user-limits/{user}/{name}", administrator, missingIsBad(putLimit(editUserLimits))},
	{"DELETE user-limits/{user}/{name}", administrator, namingTheMissing(deleteLimit(editUserLimits))},
}

// limits are those of a virtual host or of a user.
type limits struct {
	VHost string           `json:"vhost,omitempty"`
	User  string           `json:"user,omitempty"`
	Value rabbitdef.Limits `json:"value"`
}

func (l limits) owner() string { return l.VHost + l.User }

func readHostLimits(c *call) (all []limits, _ error) {
	hosts, err := c.operator.VHostSettings(c.param("vhost"))
	for _, s := range hosts {
		if values := rabbitdef.HostLimits(&s.Limits).Values(); len(values) > 0 {
			all = append(all, limits{VHost: s.Name, Value: values})
		}
	}
	return all, err
}

func readUserLimits(c *call) (all []limits, _ error) {
	users, err := c.operator.UserLimits(c.param("user"))
	for _, name := range slices.Sorted(maps.Keys(users)) {
		if values := rabbitdef.UserLimits(new(users[name])).Values(); len(values) > 0 {
			all = append(all, limits{User: name, Value: values})
		}
	}
	return all, err
}

// A limitEditor lets edit change the limits of what the path names.
type limitEditor func(c *call, edit func(rabbitdef.LimitFields) error) error

func editHostLimits(c *call, edit func(rabbitdef.LimitFields) error) error {
	return c.edit(func(e *manage.Editor) error {
		return e.EditVHost(c.param("vhost"), func(s *manage.HostSettings) error { return edit(rabbitdef.HostLimits(&s.Limits)) })
	})
}

func editUserLimits(c *call, edit func(rabbitdef.LimitFields) error) error {
	return c.edit(func(e *manage.Editor) error {
		return e.EditUser(c.param("user"), func(a *access.Account) error { return edit(rabbitdef.UserLimits(&a.Limits)) })
	})
}

func putLimit(edit limitEditor) handler {
	return func(c *call) error {
		body, err := readJSON[struct {
			Value *int `json:"value"`
		}](c)
		switch {
		case err != nil:
			return err
		case body.Value == nil:
			return errNoValue
		}
		return edit(c, func(fields rabbitdef.LimitFields) error {
			return fields.Set(rabbitdef.Limits{c.param("name"): *body.Value})
		})
	}
}

func deleteLimit(edit limitEditor) handler {
	return func(c *call) error {
		return edit(c, func(fields rabbitdef.LimitFields) error {
			fields.Clear(c.param("name"))
			return nil
		})
	}
}
