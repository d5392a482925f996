package manage

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/gateway/internal/peer"
)

// usageMethod asks a node how many connections or channels a user has there.
const usageMethod peer.Method[usageRequest, int] = "hub.usage"

// usageTimeout is how long a node gets to answer. One that does not counts as having none, so that it keeps no client out.
const usageTimeout = 2 * time.Second

type usageRequest struct {
	User string
	What access.Countable
}

// shareUsage makes users' limits cover the whole cluster.
func (m *Manager) shareUsage() {
	usageMethod.Handle(m.Network(), func(r usageRequest) (int, error) {
		if user := m.users.Lookup(r.User); user != nil && r.What <= access.Channels {
			return user.Open(r.What), nil
		}
		return 0, nil
	})
	m.users.CountElsewhere(m.countElsewhere)
}

func (m *Manager) countElsewhere(user string, what access.Countable) int {
	ctx, cancel := context.WithTimeout(m.stopping, usageTimeout)
	defer cancel()
	var sum atomic.Int64
	var asking sync.WaitGroup
	for _, node := range m.Network().Others() {
		asking.Go(func() {
			count, _ := usageMethod.Call(ctx, m.Network(), node, usageRequest{user, what})
			sum.Add(int64(count))
		})
	}
	asking.Wait()
	return int(sum.Load())
}
