package gateway

import (
	"fmt"
)

// flowPlace says where in a cluster a flow can run. A single node ignores it.
type flowPlace struct {
	Node   string `yaml:"node" doc:"The only node that runs the flow. While it is up, it serves the flow's virtual host."`
	Shared bool   `yaml:"shared" doc:"The flow's folder is the same on every node, as on a network file system."`
}

func (f *flowSettings) usesLocalFolder() bool {
	return f.acquisition != nil && f.acquisition.Scheme.Local || f.distribution != nil && f.distribution.Scheme.Local
}

// checkFlowPlaces finds the flows that could meet another folder after a failover.
func (c *Config) checkFlowPlaces() {
	if c.settings.Cluster == nil {
		return
	}
	tied := map[string]flowKey{}
	for key, f := range c.flows() {
		other, isTied := tied[key.vhost]
		switch place := f.place; {
		case place.Node != "" && place.Shared:
			f.at.Key("shared").Faultf("a flow has node or shared, not both")
		case place.Node == "" && !place.Shared && f.usesLocalFolder():
			f.at.Faultf("its folder would be used on whichever node serves the virtual host; name the node that has it, as in node: %s, "+
				"or say shared: true if every node sees the same folder", c.settings.Cluster.Node)
		case place.Node == "":
		case isTied && c.flow(other.vhost, other.name).place.Node != place.Node:
			f.at.Key("node").Faultf("flow %q names another node, and one node serves the virtual host of both; put them in different virtual hosts", other.name)
		default:
			tied[key.vhost] = key
		}
	}
}

// pins returns every virtual host, with the node that its flows tie it to, if any.
func (c *Config) pins() map[string]string {
	pins := map[string]string{}
	for vhost := range c.vhosts() {
		pins[vhost] = ""
	}
	for key, f := range c.flows() {
		if f.place.Node != "" {
			pins[key.vhost] = f.place.Node
		}
	}
	return pins
}

// permitFor returns nil unless a virtual host's background work belongs here.
func (h *Hub) permitFor(vhost string) *flowPermit {
	if h.node == nil {
		return h.ownPermit
	}
	return h.node.permits.of(vhost)
}

// mayStart says why a flow must not run in this process.
func (h *Hub) mayStart(f *builtFlow) error {
	if node := f.settings.place.Node; h.node != nil && node != "" && node != h.cluster.Name() {
		return fmt.Errorf("the flow runs only on node %s, which does not serve its virtual host now", node)
	}
	return nil
}
