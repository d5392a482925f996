package access

import "sync/atomic"

// Exceeds reports whether a count is over a limit. Nil, or a negative number, is no limit.
func Exceeds(count int, limit *int) bool { return limit != nil && *limit >= 0 && count > *limit }

// Limits bound what one user has open in the whole hub.
type Limits struct {
	MaxConnections *int `yaml:"max_connections" doc:"The most connections that the user may have. By default, or if it is negative, there is no limit."`
	MaxChannels    *int `yaml:"max_channels" doc:"The same for AMQP channels, over all its connections."`
}

// A Countable is something that Limits bound.
type Countable uint8

// The countables.
const (
	Connections Countable = iota
	Channels
	countables
)

func (l Limits) of(what Countable) *int {
	if what == Channels {
		return l.MaxChannels
	}
	return l.MaxConnections
}

// usage counts what a user has open on this node.
type usage [countables]atomic.Int64

// Open returns how many the user has on this node.
func (u *User) Open(what Countable) int { return int(u.usage[what].Load()) }

// CountElsewhere has limits cover what count finds on the other nodes of a cluster. Call it before the first login.
func (d *Directory) CountElsewhere(count func(user string, what Countable) int) { d.elsewhere = count }

// Acquire counts one more for a user, until Release. If that is too many it counts nothing, and returns
// the limit and false. For a user who has a limit it may wait for other nodes.
func (d *Directory) Acquire(u *User, what Countable) (limit int, ok bool) {
	// It is counted here before the others are asked, so two nodes cannot both admit the last one.
	count, most := int(u.usage[what].Add(1)), u.profile.Load().limits.of(what)
	if most == nil || *most < 0 {
		return 0, true
	}
	if count <= *most && d.elsewhere != nil {
		count += d.elsewhere(u.name, what)
	}
	if count > *most {
		u.Release(what)
	}
	return *most, count <= *most
}

// Release undoes one Acquire.
func (u *User) Release(what Countable) { u.usage[what].Add(-1) }
