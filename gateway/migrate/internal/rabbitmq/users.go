package rabbitmq

import (
	"fmt"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/regex"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

func (c *converter) users() {
	for _, entry := range c.latest("users", "name") {
		c.user(entry, c.text(entry, "name"))
	}
	for _, entry := range c.latest("permissions", "user", "vhost") {
		if user, h, subject := c.grantee(entry); user != nil {
			user.At("permissions").Set(h.name, c.expressions(entry, subject, "configure", "write", "read"))
		}
	}
	for _, entry := range c.latest("topic_permissions", "user", "vhost", "exchange") {
		user, h, subject := c.grantee(entry)
		exchange := c.text(entry, "exchange")
		// The default exchange is no topic exchange, so RabbitMQ never consults such an entry.
		if user != nil && exchange != "" {
			user.At("topic_permissions", h.name).Set(exchange, c.expressions(entry, subject, "write", "read"))
		}
	}
}

// grantee returns whom permissions are for, and where. The user is nil after a note that they are left out.
func (c *converter) grantee(entry *value) (user *draft.Node, h *host, subject string) {
	name := c.text(entry, "user")
	user = c.Get("users").Get(name)
	if user == nil {
		c.Notef(entry.at, "permissions of %q: left out, because there is no such user in the configuration", name)
		return nil, nil, ""
	}
	h, subject = c.locate(entry, "user", name)
	if h == nil {
		return nil, nil, ""
	}
	return user, h, subject
}

// expressions copies regular expressions as they are. One that a hub cannot read grants nothing.
func (c *converter) expressions(entry *value, subject string, keys ...string) *draft.Node {
	copied := &draft.Node{}
	for _, key := range keys {
		source := c.text(entry, key)
		if _, err := regex.Compile(source); err != nil {
			c.Notef(entry.at, "%s: %s grants nothing until you rewrite it, because %v", subject, key, err)
			source = "(?!)"
		}
		copied.Set(key, draft.Text(source))
	}
	c.unread(entry, subject)
	return copied
}

// user adds a user, with permissions in no virtual host yet.
func (c *converter) user(entry *value, name string) {
	subject := fmt.Sprintf("user %q", name)
	if err := draft.CheckLogin(name); err != nil {
		c.Notef(entry.at, "%s: left out, because %v", subject, err)
		return
	}
	password, hash, algorithm := c.text(entry, "password"), c.text(entry, "password_hash"), c.text(entry, "hashing_algorithm")
	user := c.At("users", name)
	setting, unusable := rabbitdef.PasswordHash(algorithm, hash)
	switch {
	case hash == "" && password != "":
		user.Set("password", draft.Text(password))
	case hash == "":
		c.Notef(entry.at, "%s: has no password, so only a client certificate with this common name logs in", subject)
	case unusable == nil:
		user.Set("password_hash", draft.Text(setting))
	default:
		c.Notef(entry.at, "%s: the password is left out, because its hash is not RabbitMQ's SHA-256 or SHA-512; set one with sluice hash-password", subject)
	}
	var account access.Account
	account.SetTags(rabbitdef.ParseTags(c.texts(entry, "tags")...))
	if account.Admin {
		user.Set("admin", draft.Bool(true))
	}
	if account.Monitor {
		user.Set("monitor", draft.Bool(true))
	}
	user.Set("tags", draft.List()).Include("tags", account.Tags...)
	c.limits(user, c.typed(entry, "limits", object), rabbitdef.UserLimits(&account.Limits), subject)
	if name == access.GuestName {
		user.Set("loopback_only", draft.Bool(true))
		c.Notef(entry.at, "%s: connects only from the hub's own machine, as by RabbitMQ's default; if loopback_users said otherwise there, remove loopback_only", subject)
		// RabbitMQ tries guest/guest for a client that gives no login.
		if (access.Account{Password: password, PasswordHash: setting}).HasPassword(access.GuestName) {
			c.Set("anonymous", draft.Text(name))
		}
	}
	user.At("permissions")
	c.unread(entry, subject)
}
