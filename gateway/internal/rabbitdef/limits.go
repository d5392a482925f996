package rabbitdef

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/policy"
)

// Limits are a user's or a virtual host's, by RabbitMQ's names.
type Limits map[string]int

// UnmarshalJSON also takes the empty list, which is how Erlang writes no limits.
func (l *Limits) UnmarshalJSON(data []byte) error {
	if string(data) == "[]" {
		return nil
	}
	return json.Unmarshal(data, (*map[string]int)(l))
}

// LimitFields point to the settings behind RabbitMQ's names.
type LimitFields map[string]**int

// UserLimits returns those of a user.
func UserLimits(l *access.Limits) LimitFields {
	return LimitFields{"max-connections": &l.MaxConnections, "max-channels": &l.MaxChannels}
}

// HostLimits returns those of a virtual host.
func HostLimits(l *policy.HostLimits) LimitFields {
	return LimitFields{"max-connections": &l.MaxConnections, "max-queues": &l.MaxQueues}
}

// Values returns those that are set. The result is not nil.
func (f LimitFields) Values() Limits {
	values := Limits{}
	for name, field := range f {
		if *field != nil {
			values[name] = **field
		}
	}
	return values
}

// Set changes the limits that are given, and leaves the others.
func (f LimitFields) Set(values Limits) error {
	for name, value := range values {
		if f[name] == nil {
			return fmt.Errorf("the limit %.40q is not among %s", name, strings.Join(slices.Sorted(maps.Keys(f)), ", "))
		}
		*f[name] = &value
	}
	return nil
}

// Clear removes a limit, if there is one of that name.
func (f LimitFields) Clear(name string) {
	if f[name] != nil {
		*f[name] = nil
	}
}
