package access

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/core/message"
)

// Config is everything that a Directory knows.
type Config struct {
	Users     map[string]Account `yaml:"users" doc:"Who may log in, by name."`
	Groups    map[string]Grants  `yaml:"groups" doc:"Rights that several users share, by the group's name."`
	Anonymous string             `yaml:"anonymous" doc:"The user that a client becomes when it gives no login."`

	// Guest makes guest/guest an administrator, from loopback addresses only, and
	// the anonymous user if no other is named. A user called guest overrides it.
	Guest bool `yaml:"-"`
}

// An Account is the settings of one user. With no password it is reached only by
// a client certificate, or as the anonymous user.
type Account struct {
	Password     string   `yaml:"password" setting:"secret" doc:"The password, in clear."`
	PasswordHash string   `yaml:"password_hash" setting:"secret" doc:"In place of password: a bcrypt hash, or RabbitMQ's hash after rabbitmq-sha256: or rabbitmq-sha512:."`
	Admin        bool     `yaml:"admin" doc:"Gives every right in every virtual host, and the management of the hub."`
	Monitor      bool     `yaml:"monitor" doc:"Lets the user see the hub's state through the console and the API, and change nothing."`
	Groups       []string `yaml:"groups" doc:"Groups whose rights the user has as well."`
	Grants       `yaml:",inline"`
}

// Grants are the rights of a user or a group: those in the default virtual host,
// and those in others.
type Grants struct {
	Rights `yaml:",inline"`
	VHosts map[string]Rights `yaml:"vhosts" doc:"Rights in other virtual hosts, by name."`
}

// Rights are patterns of destinations within one virtual host.
type Rights struct {
	Read   []string `yaml:"read" doc:"Destinations to consume from and browse; * is any text."`
	Write  []string `yaml:"write" doc:"Destinations to send to; * is any text."`
	Create []string `yaml:"create" doc:"Destinations to create and delete; * is any text."`
}

func (r Rights) byRight() [rightCount][]string {
	return [...][]string{Read: r.Read, Write: r.Write, Create: r.Create}
}

// Validate refuses a pattern that no destination could match.
func (r Rights) Validate() error {
	for right, patterns := range r.byRight() {
		for _, pattern := range patterns {
			if err := checkPattern(pattern); err != nil {
				return fmt.Errorf("%s: %w", Right(right), err)
			}
		}
	}
	return nil
}

// Validate checks the rights in every virtual host.
func (g Grants) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(g.VHosts)) {
		if err := g.VHosts[name].Validate(); err != nil {
			return fmt.Errorf("vhosts: %s: %w", name, err)
		}
	}
	return g.Rights.Validate()
}

// Validate checks the password settings and the rights.
func (a Account) Validate() error {
	if a.PasswordHash != "" {
		if a.Password != "" {
			return errors.New("password_hash: give either password or password_hash, not both")
		}
		if _, err := parseHash(a.PasswordHash); err != nil {
			return fmt.Errorf("password_hash: %w", err)
		}
	}
	return a.Grants.Validate()
}

// Validate checks every user and group, and the names by which they refer to each other.
func (c Config) Validate() error {
	for _, name := range slices.Sorted(maps.Keys(c.Groups)) {
		if err := c.Groups[name].Validate(); err != nil {
			return fmt.Errorf("groups: %s: %w", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		if name == "" || len(name) > message.MaxNameLength || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("users: %.40q is not a name of 1 to %d bytes without control characters", name, message.MaxNameLength)
		}
		if err := c.Users[name].Validate(); err != nil {
			return fmt.Errorf("users: %s: %w", name, err)
		}
		for _, group := range c.Users[name].Groups {
			if _, ok := c.Groups[group]; !ok {
				return fmt.Errorf("users: %s: groups: there is no group %q; define it under groups", name, group)
			}
		}
	}
	if _, ok := c.Users[c.Anonymous]; c.Anonymous != "" && !ok {
		return fmt.Errorf("anonymous: there is no user %q; define it, with its rights, under users", c.Anonymous)
	}
	return nil
}
