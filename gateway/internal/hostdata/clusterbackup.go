package hostdata

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/store"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	backupService = "backup.1"
	// backupTimeout is how long a backup waits for a virtual host to have a node.
	backupTimeout = 30 * time.Second
)

// A journalPart is what a node sends of a journal that it is asked for: first the
// range, then each record, and last Done.
type journalPart struct {
	First, Last uint64
	Record      []byte
	Done        bool
	Fault       string
}

// backUpCluster takes each journal from the node that serves it, since a replica may lag.
func (r *Reader) backUpCluster(backup *store.Backup) error {
	// This node may have yet to hear of a virtual host.
	if err := r.CatchUp(); err != nil {
		return err
	}
	names := slices.Sorted(slices.Values(r.VHosts()))
	for _, name := range names {
		if err := r.backUpFromItsNode(name, backup); err != nil {
			return fmt.Errorf("virtual host %q: %w", name, err)
		}
	}
	return backup.Finish()
}

func (r *Reader) backUpFromItsNode(name string, backup *store.Backup) (outcome error) {
	ctx, cancel := context.WithTimeout(r.life, backupTimeout)
	defer cancel()
	begun := false
	start := func(first, last uint64) error {
		begun = true
		return backup.Host(name, first, last)
	}
	err := relay.TryServingNode(ctx, r.Cluster, name, func(node string) error {
		if node == r.Cluster.Name() {
			outcome = r.Core.Backup(name, start, backup.Record)
		} else {
			outcome = r.fetchJournal(ctx, node, name, start, backup)
		}
		if begun {
			return nil
		}
		return outcome
	})
	return cmp.Or(err, outcome)
}

func (r *Reader) fetchJournal(ctx context.Context, node, name string, start func(first, last uint64) error, backup *store.Backup) error {
	conn, err := r.Cluster.Network().Dial(ctx, node, backupService)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = gob.NewEncoder(conn).Encode(name)
	parts := gob.NewDecoder(conn)
	for first := true; err == nil; first = false {
		var part journalPart
		err = parts.Decode(&part)
		switch {
		case err != nil:
			err = fmt.Errorf("lost contact with node %q: %w", node, err)
		case part.Fault != "":
			err = errors.New(part.Fault)
		case part.Done:
			return nil
		case first:
			err = start(part.First, part.Last)
		default:
			err = backup.Record(0, part.Record)
		}
	}
	return err
}

func (r *Reader) sendJournal(conn net.Conn) {
	defer context.AfterFunc(r.life, func() { conn.Close() })()
	var name string
	if err := gob.NewDecoder(conn).Decode(&name); err != nil {
		return
	}
	out := bufio.NewWriterSize(conn, 64<<10)
	parts := gob.NewEncoder(out)
	end := journalPart{Done: true}
	if err := r.Core.Backup(name,
		func(first, last uint64) error { return parts.Encode(journalPart{First: first, Last: last}) },
		func(_ uint64, record []byte) error { return parts.Encode(journalPart{Record: record}) },
	); err != nil {
		end.Fault = err.Error()
	}
	// The node that asked reports a journal that is cut short.
	_ = parts.Encode(end)
	_ = out.Flush()
}
