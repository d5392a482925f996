package broker

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/refusal"
)

// CountAsClient holds a connection to the limits of its user and its virtual host, and counts it until it ends.
// A listener calls it once, on the serving node. It may wait for other nodes.
func (c *Conn) CountAsClient() error {
	h, user := c.host, c.options.User
	if user.IsSystem() {
		return nil
	}
	if limit, ok := h.broker.options.Users.Acquire(user, access.Connections); !ok {
		return refusal.New(refusal.Forbidden, "connection refused for user '%s': user connection limit (%d) is reached", user.Name(), limit)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	err := c.ended()
	if limit := h.config.Limits.MaxConnections; err == nil && access.Exceeds(h.clients+1, limit) {
		err = refusal.New(refusal.Forbidden, "access to vhost '%s' refused for user '%s': connection limit (%d) is reached", h.name, user.Name(), *limit)
	}
	if err != nil {
		user.Release(access.Connections)
		return err
	}
	c.counted = true
	h.clients++
	return nil
}

func (c *Conn) releaseLimit() {
	if c.counted {
		c.host.clients--
		c.options.User.Release(access.Connections)
	}
}

// Channel is Session for one that counts against its user's limit. It may wait for other nodes.
func (c *Conn) Channel(number uint16) (*Session, error) {
	user := c.options.User
	if limit, ok := c.host.broker.options.Users.Acquire(user, access.Channels); !ok {
		return nil, refusal.New(refusal.Forbidden, "number of channels opened for user '%s' has reached the maximum allowed user limit of (%d)", user.Name(), limit)
	}
	s := c.Session(number)
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	s.counted = true
	if s.closed {
		s.releaseLimit()
	}
	return s, nil
}

func (s *Session) releaseLimit() {
	if s.counted {
		s.counted = false
		s.conn.options.User.Release(access.Channels)
	}
}
