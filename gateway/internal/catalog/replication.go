package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/internal/peer"
)

// In a cluster, the node that serves the default virtual host stores each change under the next
// revision, and reports that. The other nodes fetch the changes when they are behind, and adopt them.
const (
	fetchMethod peer.Method[fetchRequest, map[string]string] = "hub.stored"
	storeMethod peer.Method[map[string]string, struct{}]     = "hub.store"

	// changeTimeout covers an election.
	changeTimeout = 15 * time.Second
)

// A follower is the side of replication that runs on every node.
type follower struct {
	started   chan error // takes the outcome of the first adoption
	adopted   bool
	rejected  *table // the newest definitions, if they could not be adopted
	rejection string // why not, as last logged
}

// Started gives the outcome of the first attempt to put the cluster's definitions into effect.
func (c *Catalog) Started() <-chan error { return c.started }

// Revision returns that of the definitions which this node has. It needs the hub's lock.
func (c *Catalog) Revision() uint64 { return c.stored.revision }

// TakeOver adopts the definitions in a journal that this node has replayed, and is about to serve.
func (c *Catalog) TakeOver(stored map[string]string) error {
	c.log.forget()
	return c.adoptEncoded(stored)
}

// CatchUp adopts all that has been stored so far.
func (c *Catalog) CatchUp(ctx context.Context) error {
	c.Lock.Lock()
	has := fetchRequest{Adopted: c.adopted, Revision: c.stored.revision, Partial: true}
	c.Lock.Unlock()
	encoded, err := askDefaultHost(ctx, c.Cluster, fetchMethod, has, c.fetchHere)
	if err != nil || encoded == nil {
		return err
	}
	return c.adoptEncoded(encoded)
}

func (c *Catalog) adoptEncoded(encoded map[string]string) error {
	t, err := parseTable(encoded)
	c.Lock.Lock()
	defer c.Lock.Unlock()
	if err != nil {
		c.noteAdoption(true, err)
		return err
	}
	return c.adopt(t)
}

// adopt puts definitions into effect, unless they are old. It needs the hub's lock.
func (c *Catalog) adopt(t table) error {
	switch {
	case c.closed:
		return errors.New("the hub is stopping")
	case c.adopted && t.revision <= c.stored.revision:
		return nil
	}
	changes := c.stored.changesTo(t)
	pending, err := c.prepareAdoption(changes)
	if err == nil {
		c.stored.apply(changes)
		err = pending.Commit()
	}
	if err != nil && t.revision > c.stored.revision {
		c.rejected = &t
	}
	c.noteAdoption(t.revision > c.stored.revision, err)
	return err
}

func (c *Catalog) prepareAdoption(changes table) (Pending, error) {
	if !c.adopted {
		all := table{definitions: maps.Clone(c.stored.definitions)}
		all.apply(changes)
		next, err := resolve(c.Runtime.Active().Config, all.definitions)
		if err != nil {
			return nil, err
		}
		return c.Runtime.Prepare(next)
	}
	edits, err := parseSettings(changes.definitions)
	if err != nil {
		return nil, err
	}
	diff, err := c.diff(edits)
	if err != nil {
		return nil, misfit(err)
	}
	return c.Runtime.PrepareDiff(diff)
}

// noteAdoption takes the node out of service if a failure has left it behind, and else back in. It needs the hub's lock.
func (c *Catalog) noteAdoption(behind bool, err error) {
	switch {
	case !c.adopted:
		c.adopted, c.rejected = err == nil, nil
		select {
		case c.started <- err:
		default:
		}
	case err != nil && behind:
		if c.rejection != err.Error() {
			c.rejection = err.Error()
			c.Log.Error("this node cannot use the cluster's definitions, and serves no virtual host until it can; correct its file, and reload", "error", err)
			c.Cluster.Reject(err)
		}
	case err != nil:
		c.Log.Error("cannot put all of the cluster's definitions into effect", "error", err)
	case c.rejection != "" && (c.rejected == nil || c.stored.revision >= c.rejected.revision):
		c.rejected, c.rejection = nil, ""
		c.Log.Info("this node has the cluster's definitions again")
		c.Cluster.Reject(nil)
	}
}

// Follow keeps this node's definitions up to date until the hub stops.
func (c *Catalog) Follow() {
	for {
		_, changed := c.Cluster.Serving(naming.DefaultHost)
		revision, served := c.Cluster.Revision()
		c.Lock.Lock()
		if !served && c.rejected != nil {
			// Every node that is left may have rejected them, and a reload of this one is the way out.
			_ = c.adopt(*c.rejected) // which reports a failure
		}
		failed := c.rejection != ""
		behind := served && (!c.adopted || failed || c.stored.revision < revision)
		c.Lock.Unlock()
		if behind {
			failed = c.CatchUp(c.life) != nil || failed
		}
		var retry <-chan time.Time
		if failed {
			retry = time.After(time.Second)
		}
		select {
		case <-c.life.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

// whenCurrent runs do with the hub's lock. In a cluster it first brings this node's definitions
// up to date, and afterwards waits until any change that do has made has reached the other nodes.
func (c *Catalog) whenCurrent(do func() error) error {
	if err := c.AwaitCurrent(); err != nil {
		return err
	}
	changed, err := c.withLock(do)
	if changed {
		ctx, cancel := context.WithTimeout(c.life, changeTimeout)
		defer cancel()
		c.Cluster.Settle(ctx)
	}
	return err
}

func (c *Catalog) withLock(do func() error) (newRevision bool, err error) {
	c.Lock.Lock()
	defer c.Lock.Unlock()
	before := c.stored.revision
	err = do()
	return c.stored.revision != before, err
}

// AwaitCurrent is CatchUp that first waits out an election. On a single node it does nothing.
func (c *Catalog) AwaitCurrent() error {
	if c.Cluster == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.life, changeTimeout)
	defer cancel()
	if _, err := c.Cluster.Await(ctx, naming.DefaultHost); err != nil {
		return &refusal.Error{Code: refusal.Unavailable, Text: err.Error()}
	}
	if err := c.CatchUp(ctx); err != nil {
		return fmt.Errorf("fetch the cluster's definitions: %w", err)
	}
	return nil
}

func (c *Catalog) storeInCluster(changes table) error {
	ctx, cancel := context.WithTimeout(c.life, changeTimeout)
	defer cancel()
	_, err := askDefaultHost(ctx, c.Cluster, storeMethod, changes.encode(), c.storeHere)
	return err
}

func (c *Catalog) fetchHere(has fetchRequest) (map[string]string, error) {
	return c.log.fetch(c.Journal, has)
}

func (c *Catalog) storeHere(encoded map[string]string) (struct{}, error) {
	return struct{}{}, c.log.store(c.Journal, encoded)
}

// adoptStored follows another node's change, since the others go by this one's revision.
func (c *Catalog) adoptStored() {
	_ = c.CatchUp(c.life) // adopt reports its own failure, and any other means that a successor will adopt them
}

// askDefaultHost makes a request of the node that serves it. here answers if that is this one.
func askDefaultHost[Reply, Request any](ctx context.Context, n *cluster.Node, method peer.Method[Request, Reply], request Request, here func(Request) (Reply, error)) (none Reply, _ error) {
	node, _ := n.Serving(naming.DefaultHost)
	switch node {
	case "":
		return none, &refusal.Error{Code: refusal.Unavailable, Text: "no node serves the virtual host /, which keeps the definitions; try again"}
	case n.Name():
		return here(request)
	}
	return method.Call(ctx, n.Network(), node, request)
}
