package rabbitapi

import "github.com/sluicemq/sluice/core/access"

// A tag is the least that a route asks of its user.
type tag uint8

const (
	management tag = iota
	policymaker
	monitoring
	administrator
)

// check refuses in RabbitMQ's words.
func (t tag) check(user *access.User) error {
	switch {
	case !user.HasTag(access.ManagementTag, access.PolicymakerTag, access.MonitoringTag, access.AdministratorTag):
		return notAuthorised("Not management user")
	case t == monitoring && !user.Monitor():
		return notAuthorised("Not monitor user")
	case t == policymaker && !user.Policymaker():
		return notAuthorised("User not authorised to access object")
	case t == administrator && !user.Admin():
		return notAuthorised("Not administrator user")
	}
	return nil
}
