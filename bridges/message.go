package bridges

import (
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// Remaining returns how long m has to live, if it expires. That is at least a
// millisecond, since to some brokers zero means for ever.
func Remaining(m *message.Message) (left time.Duration, expires bool) {
	deadline := m.Deadline()
	return max(time.Until(deadline), time.Millisecond), !deadline.IsZero()
}

// UserIDFor returns the user id and the properties with which to send m under that login. Brokers refuse a user id
// that differs from the login, so it becomes the property x-user-id.
func UserIDFor(m *message.Message, login string) (userID string, properties message.Properties) {
	if m.UserID == "" || m.UserID == login {
		return m.UserID, m.Properties
	}
	properties = slices.Clone(m.Properties)
	properties.Set("x-user-id", message.String(m.UserID))
	return "", properties
}

// IsScheduleProperty reports whether a property asks a broker to delay a message. The first broker has already
// done so, and the next would do it again.
func IsScheduleProperty(name string) bool {
	return name == "scheduleDate" || strings.HasPrefix(name, "AMQ_SCHEDULED_")
}

// WithoutSchedule returns properties without those that Schedules names.
func WithoutSchedule(properties message.Properties) message.Properties {
	schedules := func(p message.Property) bool { return IsScheduleProperty(p.Name) }
	if !slices.ContainsFunc(properties, schedules) {
		return properties
	}
	return slices.DeleteFunc(slices.Clone(properties), schedules)
}
