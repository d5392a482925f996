package spec

import (
	"cmp"
)

// flowPlace says where in a cluster a flow can run. A single node ignores it.
type flowPlace struct {
	Node   string `yaml:"node" doc:"The only node that runs the flow. While it is up, it serves the flow's virtual host."`
	Shared bool   `yaml:"shared" doc:"The flow's folder is the same on every node, as on a network file system."`
}

func (f *Flow) usesLocalFolder() bool {
	return f.In != nil && f.In.Scheme.Local || f.Out != nil && f.Out.Scheme.Local
}

// checkFlowPlace refuses a flow that could meet another folder after a failover.
func (c *checker) checkFlowPlace(d *Definition) {
	cluster, place := c.set.Settings.Cluster, d.Flow.place
	switch {
	case cluster == nil:
	case place.Node != "" && place.Shared:
		c.faultf(d.At.Key("shared"), "a flow has node or shared, not both")
	case place.Node == "" && !place.Shared && d.Flow.usesLocalFolder():
		c.faultf(d.At, "its folder would be used on whichever node serves the virtual host; name the node that has it, as in node: %s, "+
			"or say shared: true if every node sees the same folder", cluster.Node)
	case place.Node != "":
		other := cmp.Or(c.pinnedFlow(d.VHost), d)
		c.pinned[d.VHost] = other
		if other.Flow.place.Node != place.Node {
			c.faultf(d.At.Key("node"), "flow %q names another node, and one node serves the virtual host of both; put them in different virtual hosts", other.Name)
		}
	}
}

// pinnedFlow returns a flow of a virtual host that names a node and has been checked, or nil.
func (c *checker) pinnedFlow(vhost string) *Definition {
	if d := c.pinned[vhost]; d != nil {
		return d
	}
	for p := range c.set.referrers[Place{Kind: pinKind, VHost: vhost}] {
		if _, changed := c.changed[p]; !changed {
			return c.find(p)
		}
	}
	return nil
}

// Pins returns every virtual host, with the node that its flows tie it to, if any.
func (s *Set) Pins() map[string]string {
	pins := map[string]string{}
	vhosts := s.VHosts()
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, vhost := range vhosts {
		pins[vhost] = ""
		for p := range s.referrers[Place{Kind: pinKind, VHost: vhost}] {
			pins[vhost] = s.byKind[Flows][p].Flow.place.Node
			break // they all name the same node
		}
	}
	return pins
}
