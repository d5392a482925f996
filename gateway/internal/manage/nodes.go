package manage

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/listen"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/internal/api"
)

const (
	// SingleNodeName is that of a hub that is no cluster.
	SingleNodeName = "sluice"
	// nodeTimeout is how long a list of nodes waits for one.
	nodeTimeout = 3 * time.Second
)

const nodeMethod peer.Method[struct{}, Node] = "hub.node"

// A Node is one process of the hub.
type Node struct {
	Name    string
	Running bool
	// Process is nil for one that has not answered.
	Process *Process
}

// A Process is what a node says of itself.
type Process struct {
	Version         string
	PID, Processors int
	Uptime          time.Duration
	// MemoryBytes is what counts against limits.memory.
	MemoryBytes, MemoryLimit int64
	// DiskFree, of the data folder's volume, and OpenFiles are 0 where the system does not tell.
	DiskFree, OpenFiles, MaxOpenFiles int64
	// Full is set while senders are refused for lack of space.
	Full bool
}

// NodeName returns this node's.
func (m *Manager) NodeName() string {
	if network := m.Network(); network != nil {
		return network.Name()
	}
	return SingleNodeName
}

func (m *Manager) describeNode(hub *Hub) Node {
	summary := hub.Core.Summary()
	free, _ := disk.Free(hub.Data)
	files, _ := os.ReadDir("/proc/self/fd")
	return Node{m.NodeName(), true, &Process{
		Version: m.version, PID: os.Getpid(), Processors: runtime.GOMAXPROCS(0), Uptime: time.Since(m.started),
		MemoryBytes: summary.MemoryBytes, MemoryLimit: hub.Core.Limits().Memory,
		DiskFree: free, OpenFiles: int64(len(files)), MaxOpenFiles: listen.DescriptorLimit(), Full: summary.Full,
	}}
}

// Nodes lists them by name. It waits for no election.
func (o *Operator) Nodes(ctx context.Context) ([]Node, error) {
	if err := o.needMonitor(); err != nil {
		return nil, err
	}
	return o.askNodes(ctx), nil
}

func (o *Operator) askNodes(ctx context.Context) []Node {
	network := o.manager.Network()
	if network == nil {
		return []Node{o.manager.describeNode(o.hub)}
	}
	ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
	defer cancel()
	members := o.hub.ClusterView().Nodes
	all := make([]Node, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		all[i] = Node{Name: member.Name, Running: member.Online}
		if !member.Online {
			continue
		}
		asking.Go(func() {
			if answer, err := nodeMethod.Call(ctx, network, member.Name, struct{}{}); err == nil {
				all[i] = answer
			}
		})
	}
	asking.Wait()
	return all
}

// FullNodes names those that refuse senders for lack of space, or with local only this one if it does.
func (o *Operator) FullNodes(ctx context.Context, local bool) (names []string) {
	nodes := []Node{o.manager.describeNode(o.hub)}
	if !local {
		nodes = o.askNodes(ctx)
	}
	for _, node := range nodes {
		if node.Process != nil && node.Process.Full {
			names = append(names, node.Name)
		}
	}
	return names
}

// A VHostCount is some virtual hosts, of which Names has those that the caller may see.
type VHostCount struct {
	Count int
	Names []string
}

func (o *Operator) countVHost(into *VHostCount, name string) {
	into.Count++
	if o.maySeeVHost(name) {
		into.Names = append(into.Names, name)
	}
}

// DownVHosts returns those that are recovering on this node, or that no node serves.
func (o *Operator) DownVHosts() (down VHostCount) {
	unserved := map[string]bool{}
	for _, vhost := range o.hub.ClusterView().VHosts {
		if vhost.Leader == "" {
			unserved[vhost.Name] = true
			o.countVHost(&down, vhost.Name)
		}
	}
	for _, host := range o.hub.Core.Summary().Hosts {
		if host.Err != nil && !unserved[host.Name] {
			o.countVHost(&down, host.Name)
		}
	}
	return down
}

// CriticalVHosts returns those that would have no majority of current replicas without this node.
func (o *Operator) CriticalVHosts() (critical VHostCount) {
	view := o.hub.ClusterView()
	online := map[string]bool{}
	for _, node := range view.Nodes {
		online[node.Name] = node.Online
	}
	for _, vhost := range view.VHosts {
		others := 0
		for _, replica := range vhost.Replicas {
			if replica.Node != view.Node && replica.Current && online[replica.Node] {
				others++
			}
		}
		here := slices.ContainsFunc(vhost.Replicas, func(r api.Replica) bool { return r.Node == view.Node })
		if vhost.Leader == "" || here && others <= len(vhost.Replicas)/2 {
			o.countVHost(&critical, vhost.Name)
		}
	}
	return critical
}
