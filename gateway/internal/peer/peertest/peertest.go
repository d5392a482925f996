// Package peertest is a cluster in memory, whose streams are pipes. It is not API.
package peertest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/gateway/internal/peer"
)

// A Cluster is a set of nodes and the places of their virtual hosts.
type Cluster struct {
	mu       sync.Mutex
	names    []string
	services map[[2]string]func(net.Conn) // by node and service
	serving  map[string]string
	changed  chan struct{}
}

// New returns a cluster with no nodes.
func New() *Cluster {
	return &Cluster{services: map[[2]string]func(net.Conn){}, serving: map[string]string{}, changed: make(chan struct{})}
}

// Add returns the network as a new node sees it.
func (c *Cluster) Add(name string) *peer.Network {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.names = append(c.names, name)
	return peer.NewNetwork(node{c, name})
}

// Place says which node serves a virtual host; with "" none does.
func (c *Cluster) Place(vhost, node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serving[vhost] = node
	close(c.changed)
	c.changed = make(chan struct{})
}

type node struct {
	*Cluster
	name string
}

func (n node) Name() string { return n.name }

func (n node) Nodes() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.names)
}

func (n node) Serving(vhost string) (string, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.serving[vhost], n.changed
}

func (n node) Handle(service string, serve func(net.Conn)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[[2]string{n.name, service}] = serve
}

func (n node) Dial(_ context.Context, to, service string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	serve := n.services[[2]string{to, service}]
	if serve == nil {
		return nil, fmt.Errorf("node %s %w", to, peer.ErrNotOffered)
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		serve(far)
	}()
	return near, nil
}
