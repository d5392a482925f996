// Package hostdata reads the data of every virtual host, wherever that is: in this broker, on another
// node, or only in the data folder because the configuration no longer names it. It serves backups,
// exports, and the question which encryption keys are in use. It changes no data, and knows no HTTP.
package hostdata

import (
	"context"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/core/vhosts"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// Options are what a Reader is built from.
type Options struct {
	Core   *vhosts.Manager
	Folder *store.Folder
	// Store is set on a single node, and Cluster in a cluster.
	Store   *store.Store
	Cluster *cluster.Node
	// Lock is the hub's. Holding it keeps a reload from opening a journal that is being read here.
	Lock sync.Locker
	// VHosts returns the virtual hosts that the configuration names.
	VHosts func() []string
	// CatchUp brings VHosts up to date with the other nodes.
	CatchUp func() error
}

// A Reader is safe for concurrent use.
type Reader struct {
	Options
	life context.Context // ends when the hub stops
}

// NewReader returns a reader that also answers the other nodes of a cluster, until ctx ends.
func NewReader(ctx context.Context, options Options) *Reader {
	r := &Reader{Options: options, life: ctx}
	if r.Cluster != nil {
		network := r.Cluster.Network()
		network.Handle(backupService, r.sendJournal)
		declarationsMethod.Handle(network, r.serveDeclarations)
		keysMethod.Handle(network, r.serveKeyUses)
	}
	return r
}

// HasJournal reports whether the hub has ever had a virtual host of that name. Its journal outlasts its removal.
func (r *Reader) HasJournal(ctx context.Context, name string) (bool, error) {
	if r.Cluster != nil {
		return r.Cluster.HasJournal(ctx, name)
	}
	return slices.Contains(r.Store.Hosts(), name), nil
}
