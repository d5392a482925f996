package access

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/core/message"
)

// RabbitMQ's tags that have a meaning. Each lets a user into its management API.
const (
	ManagementTag    = "management"
	PolicymakerTag   = "policymaker"
	MonitoringTag    = "monitoring"
	AdministratorTag = "administrator"
)

// AllTags returns the account's tags, followed by those that Admin and Monitor stand for. An
// account that has no list of tags, as opposed to an empty one, has at least ManagementTag.
func (a Account) AllTags() []string {
	tags := append([]string{}, a.Tags...)
	if a.Admin && !slices.Contains(tags, AdministratorTag) {
		tags = append(tags, AdministratorTag)
	}
	if a.Monitor && !slices.Contains(tags, MonitoringTag) {
		tags = append(tags, MonitoringTag)
	}
	if a.Tags == nil && len(tags) == 0 {
		tags = append(tags, ManagementTag)
	}
	return tags
}

// SetTags replaces the tags, and with them the roles.
func (a *Account) SetTags(tags []string) {
	a.Tags = append([]string{}, tags...)
	a.Admin, a.Monitor = slices.Contains(tags, AdministratorTag), slices.Contains(tags, MonitoringTag)
}

func (a Account) checkTags() error {
	for _, tag := range a.Tags {
		if tag == "" || len(tag) > message.MaxNameLength || strings.ContainsFunc(tag, unicode.IsControl) {
			return errors.New("tags: each has 1 to 255 bytes, and no control character")
		}
	}
	return nil
}

// Tags returns those of the user's account; see Account.AllTags. Do not change the result.
func (u *User) Tags() []string { return u.profile.Load().tags }

// HasTag reports whether the user has any of these tags.
func (u *User) HasTag(tags ...string) bool {
	return slices.ContainsFunc(u.Tags(), func(tag string) bool { return slices.Contains(tags, tag) })
}

// Policymaker reports whether the user may set policies and parameters, as every administrator may.
func (u *User) Policymaker() bool { return u.Admin() || u.HasTag(PolicymakerTag) }
