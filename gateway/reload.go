package gateway

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/gateway/admin"
)

// Reload puts another configuration into effect. Clients stay connected, and
// flows whose settings have not changed run on. If the configuration cannot be
// used, the running one stays.
func (h *Hub) Reload(c *Config) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed:
		return errors.New("the hub has stopped")
	case c.settings.Data != h.config.settings.Data:
		return fmt.Errorf("data: moving from %s to %s needs a restart", h.config.settings.Data, c.settings.Data)
	}
	change, err := h.changeListeners(c)
	if err != nil {
		return err
	}
	flows, err := h.prepare(c)
	if err != nil {
		change.abort()
		return errors.Join(err, h.broker.Configure(h.config.brokerConfig(h.config)))
	}
	change.commit()
	err = h.apply(c, flows)
	for _, l := range change.opened {
		h.serve(l)
	}
	if err == nil {
		h.log.Info("configuration reloaded")
	}
	return err
}

// prepare does all that a configuration or the disk can make fail, while the
// running settings still hold: it replays c's new virtual hosts, and builds its flows.
func (h *Hub) prepare(c *Config) (map[flowKey]*builtFlow, error) {
	if err := h.broker.Configure(h.config.brokerConfig(c)); err != nil {
		return nil, err
	}
	flows, err := h.buildFlows(c)
	if err == nil && len(c.accessConfig().Users) > 0 {
		err = h.store.NoteUsers()
	}
	return flows, err
}

// apply swaps in a configuration that has been prepared. The errors that it
// passes on are those that decoding has already ruled out.
func (h *Hub) apply(c *Config, flows map[flowKey]*builtFlow) error {
	old, users := h.config, c.accessConfig()
	users.Guest = !h.store.HadUsers()
	if !users.Guest && len(users.Users) == 0 {
		h.log.Warn("nobody can log in: this data folder has had users, so there is no guest; add one under users, or set SLUICE_USER and SLUICE_PASSWORD")
	}
	// Rights take effect at once. A virtual host that is dropped stays until its
	// flows have finished what they are writing.
	err := errors.Join(h.users.Replace(users), h.broker.Configure(c.brokerConfig(old)))
	for name, was := range old.accessConfig().Users {
		if is := users.Users[name]; is.Password != was.Password || is.PasswordHash != was.PasswordHash {
			h.admin.RevokeTokens(name)
		}
	}
	h.stopFlowsOutside(flows)
	err = errors.Join(err, h.broker.Configure(c.brokerConfig(c)))

	shown := &admin.Hub{Broker: h.broker, Listeners: h.listeners, Guest: users.Guest}
	for key := range c.flows() {
		f := flows[key]
		if shown.Flows = append(shown.Flows, f.Flow); f != h.flows[key] && !f.settings.stopped() {
			f.Start()
		}
	}
	h.config, h.flows = c, flows
	h.level.Set(c.settings.Log.Level)
	servers := h.newServers(c)
	h.servers.Store(servers)
	shown.WebSocket = servers.webSocket
	h.admin.Publish(shown)
	return err
}
