package replica

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/indexfile"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// quorumTimeout is how long an append may wait for a majority.
const quorumTimeout = 30 * time.Second

// replicaLog is a journal.Log on a stream that this node leads.
//
// The server stores a proposal in its Raft log, and a follower answers one, only
// after an fsync, and the leader replies once it has applied what a majority holds.
// So when an append returns, a majority has synced it, and this node's replica has
// it and all before it. The stream's own files are synced only before the Raft log
// is cut, which spares each record a second fsync.
type replicaLog struct {
	replica       *Replica
	member        *member
	vhost, stream string
	subject       string
	first, last   atomic.Uint64
	tail          tail
	locator       locator
	following     bool             // another node writes the log
	index         *indexfile.Files // set under the lock of Replica.indexUsers

	writer  *link
	open    context.Context
	close   context.CancelCauseFunc
	purges  chan struct{}
	purging sync.WaitGroup
}

// Log opens the log of a virtual host that this node leads. It starts with what the
// replica holds, which its first append proves to be all. It fails once ctx ends.
//
// known is a record that another replica had before this call. A leader lacks it only if
// recovery has dropped the end of a damaged file, which Raft's own log does not show.
func (r *Replica) Log(ctx context.Context, vhost string, known uint64) (journal.Log, error) {
	l, err := r.newLog(vhost)
	if err != nil {
		return nil, err
	}
	if last := l.last.Load(); last < known {
		l.member.wantCheck() // or it has been deposed, and does not know yet
		return nil, fmt.Errorf("the replica of virtual host %q in %s ends at record %d, and another node has record %d", vhost, r.Folder, last, known)
	}
	l.writer, err = l.member.dial()
	if err != nil {
		return nil, err
	}
	l.open, l.close = context.WithCancelCause(ctx)
	context.AfterFunc(l.open, l.writer.close)
	l.purging.Go(l.purgeLoop)
	return l, nil
}

func (r *Replica) newLog(vhost string) (*replicaLog, error) {
	l := &replicaLog{replica: r, member: r.current.Load(), vhost: vhost, stream: store.JournalName(vhost), purges: make(chan struct{}, 1)}
	found, err := l.member.stream(l.stream)
	if err != nil {
		return nil, err
	}
	l.subject, l.locator.files, l.locator.runs = journalPrefix+l.stream, streamFiles(r.Replicas(), l.stream), map[uint64]run{}
	l.first.Store(max(found.State.FirstSeq, 1))
	l.last.Store(found.State.LastSeq)
	return l, nil
}

func (l *replicaLog) Bounds() (first, last uint64, err error) {
	return l.first.Load(), l.last.Load(), context.Cause(l.open)
}

var errNoQuorum = fmt.Errorf("a majority of the nodes has not answered for %v", quorumTimeout)

// Append writes only the first record: with two in flight, the second could land after another writer's.
func (l *replicaLog) Append(seq uint64, records []journal.Record) (int, error) {
	record := records[0]
	limit := time.AfterFunc(quorumTimeout, func() { l.close(errNoQuorum) })
	defer limit.Stop()
	err := context.Cause(l.open)
	if err == nil {
		err = l.writer.publish(l.subject, seq, record)
	}
	if err != nil {
		l.close(err) // It may yet land, so nothing can follow it.
		return 0, fmt.Errorf("replicate record %d of virtual host %q: %w", seq, l.vhost, context.Cause(l.open))
	}
	l.tail.add(seq, record)
	l.last.Store(seq)
	return 1, nil
}

func (l *replicaLog) Read(first, last uint64, each func(seq uint64, record []byte) error) error {
	r := reader{log: l, last: last}
	return r.read(first, each)
}

func (l *replicaLog) holds(first, last uint64) error {
	oldest, newest, err := l.Bounds()
	if err == nil && (first < oldest || last > newest) {
		return fmt.Errorf("the journal holds records %d to %d, not %d to %d", oldest, newest, first, last)
	}
	return err
}

func (l *replicaLog) readError(seq uint64, err error) error {
	return fmt.Errorf("read record %d of virtual host %q in %s: %w", seq, l.vhost, l.replica.Folder, err)
}

// damaged reports a gap in the records as damage, unless a purge or a new leader explains it.
func (l *replicaLog) damaged(what string) error {
	found, err := l.member.stream(l.stream)
	purged := err != nil || found.State.FirstSeq > l.first.Load()
	if l.following && !purged {
		l.member.wantCheck()
		return fmt.Errorf("the replica of virtual host %q is being copied or is damaged: %s", l.vhost, what)
	}
	if purged || found.Cluster == nil || found.Cluster.Leader != l.member.server.Name() {
		return fmt.Errorf("the journal of virtual host %q was purged or taken over by another node while it was read", l.vhost)
	}
	damage := l.replica.reportStreamDamage(l.member, l.stream, lostNothing, what) // a lack of descriptors looks the same, so the files decide
	return fmt.Errorf("virtual host %q: %w: %w", l.vhost, journal.ErrDamaged, damage)
}

// Purge asks for the purge and does not wait for it. The request needs the cluster's metadata to have a leader,
// which appends do not, and space that comes back late is no reason to stop serving.
// It is not fenced either, and need not be: a confirmed record has made these dead.
func (l *replicaLog) Purge(before uint64) error {
	if last := l.last.Load(); before > last+1 {
		return fmt.Errorf("drop the records below %d of virtual host %q: the last record is %d", before, l.vhost, last)
	}
	if before > l.first.Load() && l.open.Err() == nil {
		l.first.Store(before)
		l.locator.forgetBelow(before)
		l.requestPurge()
	}
	return context.Cause(l.open)
}

func (l *replicaLog) requestPurge() {
	select {
	case l.purges <- struct{}{}:
	default:
	}
}

func (l *replicaLog) purgeLoop() {
	var retry <-chan time.Time
	for {
		select {
		case <-l.open.Done():
			return
		case <-l.purges:
		case <-retry:
		}
		retry = nil
		request := server.JSApiStreamPurgeRequest{Sequence: l.first.Load()}
		if _, err := ask(l.open, l.member.client, fmt.Sprintf(server.JSApiStreamPurgeT, l.stream), request); err != nil {
			l.replica.log.Debug("a purge is put off", "vhost", l.vhost, "error", err)
			retry = time.After(time.Second)
		}
	}
}

func (l *replicaLog) Close() error {
	l.close(journal.ErrClosed)
	l.purging.Wait()
	l.tail.drop()
	l.releaseIndex()
	return nil
}
