package rabbitapi

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
)

var userRoutes = []route{
	{"GET whoami", management, getWhoAmI},
	{"GET users", administrator, listOf(readUsers, userName)},
	{"GET users/without-permissions", administrator, listOf(readUsersWithoutPermissions, userName)},
	{"POST users/bulk-delete", administrator, deleteUsers},
	{"GET users/{user}", administrator, getUser},
	{"PUT users/{user}", administrator, putUser},
	{"DELETE users/{user}", administrator, deleteUser},
	{"GET auth/hash_password/{password}", administrator, hashPassword},
}

func getWhoAmI(c *call) error {
	return writeJSON(c, struct {
		Name     string   `json:"name"`
		Tags     []string `json:"tags"`
		Internal bool     `json:"is_internal_user"`
	}{c.operator.User.Name(), c.operator.User.Tags(), true})
}

func userName(u rabbitdef.User) string { return u.Name }

func usersOf(accounts []manage.Account) []rabbitdef.User {
	users := make([]rabbitdef.User, len(accounts))
	for i, a := range accounts {
		users[i] = rabbitdef.UserOf(a.Name, a.Account)
	}
	return users
}

func readUsers(c *call) ([]rabbitdef.User, error) {
	accounts, err := c.operator.Accounts()
	return usersOf(accounts), err
}

func readUsersWithoutPermissions(c *call) ([]rabbitdef.User, error) {
	accounts, err := c.operator.Accounts()
	return usersOf(slices.DeleteFunc(accounts, func(a manage.Account) bool { return len(a.Permissions) > 0 || a.HasPatterns() })), err
}

func getUser(c *call) error {
	a, err := c.operator.Account(c.param("user"))
	if err != nil {
		return err
	}
	return writeJSON(c, rabbitdef.UserOf(a.Name, a.Account))
}

func putUser(c *call) error {
	user, err := readJSON[rabbitdef.User](c)
	if err != nil {
		return err
	}
	return c.put(func(e *manage.Editor) (bool, error) { return e.PutUser(c.param("user"), user.ApplyTo) })
}

func deleteUser(c *call) error {
	return c.edit(func(e *manage.Editor) error { return e.DeleteUser(c.param("user")) })
}

// deleteUsers passes over those that do not exist.
func deleteUsers(c *call) error {
	body, err := readJSON[struct {
		Users []string `json:"users"`
	}](c)
	switch {
	case err != nil:
		return err
	case body.Users == nil:
		return badRequest("the key users is required")
	}
	return c.edit(func(e *manage.Editor) error {
		for _, name := range body.Users {
			if err := e.DeleteUser(name); err != nil && manage.CodeOf(err) != manage.NotFound {
				return err
			}
		}
		return nil
	})
}

func hashPassword(c *call) error {
	return writeJSON(c, map[string]string{"ok": strings.TrimPrefix(access.RabbitHash(c.param("password")), access.RabbitSHA256Prefix)})
}
