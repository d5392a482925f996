package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// ErrClusterInUse is why a restored folder cannot start a cluster. Other errors of Seed may pass.
var ErrClusterInUse = errors.New("the other nodes already hold a cluster that was not made of it; to start the cluster from the backup, stop all nodes, give the others empty data folders and start this one first; to join the cluster as it is, give this node an empty folder")

// Restored reports whether the folder holds a backup that Seed has yet to copy into the cluster.
func (r *Replica) Restored() bool { return r.RestoredFrom() != "" }

// Seed makes a new cluster's journals of the backup that was restored into this
// folder, and then deletes that. The journal of the virtual host root is made first
// and finished last, so the others must not be served before it is. Several nodes
// may hold the same backup: the one that makes that journal does the work.
func (r *Replica) Seed(ctx context.Context, root string, replicas int) error {
	m, backup, node := r.current.Load(), r.RestoredFrom(), r.membership.Node
	load := func(resuming bool) error {
		return r.ReadRestored(r.log, func(source *store.Store) error { return r.load(ctx, m, source, root, replicas, resuming) })
	}
	found, err := ask(ctx, m.client, fmt.Sprintf(server.JSApiStreamInfoT, store.JournalName(root)), server.JSApiStreamInfoRequest{})
	switch loader := found.Config.Metadata[loadingKey]; {
	case isCode(err, server.JSStreamNotFoundErr):
		err = load(false)
	case err != nil:
	case found.Config.Metadata[backupKey] != backup:
		err = fmt.Errorf("the data folder %s holds a restored backup, and %w", r.Folder, ErrClusterInUse)
	case loader == node:
		err = load(true)
	case loader != "":
		err = fmt.Errorf("node %s is copying the same backup into the cluster", loader)
	}
	if err != nil {
		return err
	}
	return r.DropRestored()
}

// load goes on from where an earlier call ended, if there was one.
func (r *Replica) load(ctx context.Context, m *member, source *store.Store, root string, replicas int, resuming bool) error {
	if !slices.Contains(source.Hosts(), root) {
		return fmt.Errorf("the backup in %s has no virtual host %q", r.Folder, root)
	}
	if err := r.loadOne(ctx, m, source, root, replicas, resuming); err != nil {
		return err
	}
	for _, vhost := range source.Hosts() {
		if vhost != root {
			if err := r.loadOne(ctx, m, source, vhost, replicas, true); err != nil {
				return err
			}
			if err := m.finishLoading(ctx, vhost); err != nil {
				return err
			}
		}
	}
	return m.finishLoading(ctx, root)
}

func (r *Replica) loadOne(ctx context.Context, m *member, source *store.Store, vhost string, replicas int, mayExist bool) error {
	log, err := source.Log(vhost)
	if err != nil {
		return err
	}
	defer log.Close()
	first, last, err := log.Bounds()
	if err != nil {
		return err
	}
	config := replicatedConfig(vhost, first, replicas)
	config.Metadata[backupKey], config.Metadata[loadingKey] = r.RestoredFrom(), r.membership.Node
	made, err := ask(ctx, m.client, fmt.Sprintf(server.JSApiStreamCreateT, config.Name), config)
	if mayExist && isCode(err, server.JSStreamNameExistErr) {
		made, err = ask(ctx, m.client, fmt.Sprintf(server.JSApiStreamInfoT, config.Name), server.JSApiStreamInfoRequest{})
	}
	if err != nil {
		return err
	}
	w, err := m.dialWith(nats.NewInbox())
	if err != nil {
		return err
	}
	defer w.close()
	defer context.AfterFunc(ctx, w.close)()
	r.log.Info("copying the backup into the cluster", "vhost", vhost, "records", last+1-first)
	return log.Read(max(first, made.State.LastSeq+1), last, func(seq uint64, record []byte) error {
		defer time.AfterFunc(askTime, w.close).Stop()
		return w.publish(seedPrefix+config.Name, seq, journal.Record{Body: record})
	})
}

func (m *member) finishLoading(ctx context.Context, vhost string) error {
	stream := store.JournalName(vhost)
	found, err := ask(ctx, m.client, fmt.Sprintf(server.JSApiStreamInfoT, stream), server.JSApiStreamInfoRequest{})
	if err == nil {
		delete(found.Config.Metadata, loadingKey)
		_, err = ask(ctx, m.client, fmt.Sprintf(server.JSApiStreamUpdateT, stream), found.Config)
	}
	return err
}
