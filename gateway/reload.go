package gateway

import (
	"errors"
	"fmt"
	"maps"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/internal/api"
)

// Reload puts another configuration into effect. Clients stay connected, and
// flows whose settings have not changed run on. If the configuration cannot be
// used, the running one stays.
func (h *Hub) Reload(c *Config) error {
	err := h.reload(c)
	if err == nil {
		h.admin.Record(api.Change{User: "(process)", Action: "reload"})
	}
	return err
}

func (h *Hub) reload(c *Config) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed:
		return errors.New("the hub has stopped")
	case c.settings.Data != h.config.settings.Data:
		return fmt.Errorf("data: moving from %s to %s needs a restart", h.config.settings.Data, c.settings.Data)
	case !c.settings.Cluster.SameNode(h.config.settings.Cluster):
		return errors.New("cluster: a change of anything but peers needs a restart")
	}
	c, err := c.withStored(h.config.made)
	if err != nil {
		return err
	}
	change, err := h.changeListeners(c)
	if err != nil {
		return err
	}
	next, err := h.prepare(c, h.config.made)
	if err != nil {
		change.abort()
		return errors.Join(err, h.broker.Configure(h.brokerConfig(h.build)))
	}
	change.commit()
	err = h.apply(next, change.opened...)
	h.level.Set(c.settings.Log.Level)
	if err == nil {
		h.log.Info("configuration reloaded")
	}
	return err
}

// prepare does all that a configuration or the disk can make fail, while the
// running settings still hold: it replays c's new virtual hosts, and builds its steps and flows.
// Then it stores c's fragments in place of the stored ones.
func (h *Hub) prepare(c *Config, stored fragments) (next build, err error) {
	next.config = c
	if err = h.checkRetired(c); err != nil {
		return next, err
	}
	if next.chains, err = h.openChains(c); err != nil {
		return next, err
	}
	if err = h.broker.Configure(h.brokerConfig(next)); err == nil {
		next.flows, err = h.buildFlows(c)
	}
	if err == nil {
		err = h.storeFragments(stored, c.made)
	}
	if err == nil {
		err = h.folder.NoteUsers(c.userStage())
	}
	if err != nil {
		next.chains.closeOutside(h.chains, h.log)
	}
	return next, err
}

// apply swaps in a configuration that has been prepared. The errors that it
// passes on are those that decoding has already ruled out.
// New listeners are served, and logged, before the hub says that it is ready.
func (h *Hub) apply(next build, opened ...admin.Listener) error {
	old, c, flows := h.build, next.config, next.flows
	users := c.accessConfig()
	users.Guest = h.hasGuest(c)
	if !users.Guest && len(users.Users) == 0 {
		h.log.Warn("nobody can log in: this data folder has had users, so there is no guest; add one under users, or set SLUICE_USER and SLUICE_PASSWORD")
	}
	// Rights take effect at once. A virtual host that is dropped stays until its
	// flows have finished what they are writing.
	err := errors.Join(h.users.Replace(users), h.broker.Configure(next.brokerConfig(old)))
	for name, was := range old.config.accessConfig().Users {
		if is := users.Users[name]; is.Password != was.Password || is.PasswordHash != was.PasswordHash {
			h.admin.RevokeTokens(name)
		}
	}
	h.stopFlowsOutside(flows)
	err = errors.Join(err, h.broker.Configure(next.brokerConfig(next)))
	old.chains.closeOutside(next.chains, h.log)
	h.startFlows(next)
	h.retireFlows(old.flows, flows)

	shown := &admin.Hub{Broker: h.broker, Listeners: h.listeners, Data: c.settings.Data, Guest: users.Guest}
	shown.Control, shown.Level, shown.Steps = control{h}, &h.level, next.chains.shown
	shown.Cluster = h.cluster
	shown.Definitions = shownDefinitions{c, users, c.definitions()}
	for key := range c.flows() {
		shown.Flows = append(shown.Flows, flows[key].Flow)
	}
	h.build = next
	servers := h.newServers(c)
	h.servers.Store(servers)
	shown.WebSocket = servers.WebSockets()
	for _, l := range opened {
		h.serve(l)
	}
	h.admin.Publish(shown)
	if h.node != nil {
		h.node.applied(c)
	}
	return err
}

// A build is a configuration with the steps and flows that have been made of it.
type build struct {
	config *Config
	chains chains
	flows  map[flowKey]*builtFlow
}

// brokerConfig returns b for the broker, with those of other's virtual hosts and flows that b lacks.
// A flow that is on its way out must not lose its steps while it still runs.
func (b build) brokerConfig(other build) broker.Config {
	settings := b.config.settings
	result := broker.Config{
		Limits: settings.Limits.Limits, Defaults: settings.Defaults,
		Users: map[string]broker.Policy{}, UserSteps: map[string]broker.Chains{}, Hosts: map[string]broker.HostConfig{},
		Keys: map[string]*seal.Key{},
	}
	for name, user := range settings.Users {
		result.Users[name] = user.Policy
		result.UserSteps[name] = broker.Chains{In: b.chains.of("", "user:"+name+":in"), Out: b.chains.of("", "user:"+name+":out")}
	}
	for _, from := range []build{other, b} {
		maps.Copy(result.Keys, from.config.keys)
		for name, vhost := range from.config.vhosts() {
			host := vhost.hostConfig(name, from.chains)
			for flow, steps := range result.Hosts[name].Flows {
				if _, kept := host.Flows[flow]; !kept {
					host.Flows[flow] = steps
				}
			}
			result.Hosts[name] = host
		}
	}
	result.Hosts[broker.DefaultHost] = settings.Community.addTo(result.Hosts[broker.DefaultHost], b.chains)
	return result
}
