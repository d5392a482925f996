package joram

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// account adds a user. It returns nil for one that is left out: Joram's servers each
// have their own users, and two with different passwords are two people.
func (c *converter) account(at draft.Place, login, password string) *draft.Node {
	if err := draft.CheckLogin(login); err != nil {
		c.Notef(at, "user %q: left out, because %v", login, err)
		return nil
	}
	if old := c.Get("users").Get(login); old != nil {
		if known := old.Get("password"); known == nil && password == "" || known != nil && known.Inline() == draft.Text(password).Inline() {
			return old
		}
		c.Notef(at, "user %q: left out, because there is already one with this login and another password", login)
		return nil
	}
	user := c.At("users", login)
	if password == "" {
		c.Notef(at, "user %q: has no password, and cannot log in until it is given one", login)
		return user
	}
	return user.Set("password", draft.Text(password))
}

func (c *converter) administrator(at draft.Place, login, password string) {
	if user := c.account(at, login, password); user != nil && user.Get("admin") == nil {
		// Joram's administrator makes and deletes destinations, but reads and writes only where it is let.
		user.Set("admin", draft.Bool(true)).Set("manage_only", draft.Bool(true)).Include("create", "*")
		if password == "root" {
			c.Notef(at, "user %q: is an administrator with Joram's default password; change it", login)
		}
	}
}

// adminModule takes the login with which a script runs, which is an administrator's.
func (c *converter) adminModule(e *element) {
	if e.name == "AdminModule" {
		for _, session := range slices.Concat(e.each("connect"), e.each("collocatedConnect")) {
			c.adminModule(session)
		}
		return
	}
	login, name := e.get("login"), e.get("name")
	plain := c.plainIdentity(e)
	if password := cmp.Or(e.get("password"), "root"); plain {
		c.administrator(e.at, cmp.Or(login, name, "root"), password)
	}
	c.Notef(e.at, "<%s>: only its login is kept; the rest says how the script reached Joram", e.name)
	e.skip()
}

func (c *converter) plainIdentity(e *element) bool {
	class := e.get("identityClass")
	if class == "" || simpleName(class) == "SimpleIdentity" {
		return true
	}
	c.Notef(e.at, "<%s>: the identity class %q has no counterpart, so the password that goes with it is left out", e.name, class)
	return false
}

func (c *converter) user(e *element) {
	name, password := e.get("name"), e.get("password")
	login := cmp.Or(e.get("login"), name)
	e.get("serverId")
	if plain := c.plainIdentity(e); !plain {
		password = ""
	}
	user := c.account(e.at, login, password)
	if user == nil {
		if _, taken := c.logins[name]; !taken {
			c.logins[name] = ""
		}
		e.skip()
		return
	}
	if other := c.logins[name]; other != "" && other != login {
		c.Notef(e.at, "user %q: the rights given to %q are left out, because that also names the user %q", login, name, other)
		c.logins[name] = ""
	} else if _, taken := c.logins[name]; !taken {
		c.logins[name] = login
	}
	// A Joram client that gives no login uses this one.
	if login == "anonymous" && password == "anonymous" {
		c.Set("anonymous", draft.Text(login))
	}
	subject, properties := fmt.Sprintf("user %q", login), e.properties()
	c.policy(e, properties, subject, user)
	if user.Get("max_deliveries") != nil || user.Get("dead_letter") != nil || user.Get("redelivery_delay") != nil {
		c.Notef(e.at, "%s: its redelivery and dead-letter settings now apply to queues that have none of their own, as well as to its subscriptions", subject)
	}
	c.unreadProperties(properties, subject)
}

// rights grants on a destination what an element lists, which is its own or its cluster's.
func (c *converter) rights(d *destination, e *element) {
	for _, right := range []struct {
		key, free, named string
		on               []string
	}{{"read", "freeReader", "reader", d.readable}, {"write", "freeWriter", "writer", d.writable}} {
		free, named := e.each(right.free), e.each(right.named)
		if len(right.on) == 0 && len(free)+len(named) > 0 {
			c.Notef(e.at, "%s: its writers are left out, because what they sent was never queued; it set the acquisition's properties", d.subject)
		} else if len(free) > 0 {
			c.At("groups", everyone).Include(right.key, right.on...)
		}
		for _, grant := range named {
			name := grant.get("user")
			if login := c.logins[name]; login != "" {
				c.At("users", login).Include(right.key, right.on...)
			} else {
				c.Notef(grant.at, "%s: the %s %q is left out, because no one user in the configuration has that name", d.subject, right.named, name)
			}
		}
	}
}
