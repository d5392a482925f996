package replica

import (
	"errors"
	"os"
	"testing"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

func (r *Replica) followedLogOf(t *testing.T, vhost string) journal.Log {
	l, err := r.FollowedLog(t.Context(), vhost)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func (r *Replica) hasIndex(t *testing.T, vhost string) bool {
	found, err := disk.Exists(r.indexDir(store.JournalName(vhost)))
	must(t, err)
	return found
}

func TestAFollowersIndexPassesToTheLogThatServes(t *testing.T) {
	r := alone(t)
	serving := r.logOf(t, "/")
	journaltest.Fill(t, serving, 1, 3, 10)
	followed := r.followedLogOf(t, "/")
	journaltest.WantRecords(t, followed, 1, 3, 10)
	if journal.AppendOne(followed, 4, nil) == nil || followed.Purge(2) == nil {
		t.Error("a follower changes the journal")
	}
	files := followed.IndexFiles()
	must(t, files.SetCheckpoint([]byte("the follower's")))

	taken := serving.IndexFiles()
	if files.SetCheckpoint(nil) == nil || journaltest.Verify(followed, 1, 3, 10) == nil {
		t.Error("the follower goes on after the takeover")
	}
	must(t, followed.Close())
	if r.followedLogOf(t, "/").IndexFiles() != nil || !errors.Is(r.DropIndex("/"), errIndexInUse) {
		t.Error("the index is taken from the log that serves")
	}
	if got, err := taken.Checkpoint(); err != nil || string(got) != "the follower's" {
		t.Errorf("the checkpoint is %q: %v", got, err)
	}
	must(t, taken.SetCheckpoint([]byte("the leader's")))

	must(t, errors.Join(serving.Close(), r.DropIndex("/")))
	if r.hasIndex(t, "/") {
		t.Error("the index is still there")
	}
}

func TestAStartDeletesTheIndexOfAReplicaThatHasGone(t *testing.T) {
	r := alone(t)
	for _, vhost := range []string{"kept", "gone"} {
		l := r.logOf(t, vhost)
		must(t, errors.Join(l.IndexFiles().SetCheckpoint([]byte("x")), l.Close()))
	}
	r.current.Load().stop()
	must(t, os.RemoveAll(streamFiles(r.Replicas(), store.JournalName("gone")).dir))
	must(t, r.Start())
	if kept, gone := r.hasIndex(t, "kept"), r.hasIndex(t, "gone"); !kept || gone {
		t.Errorf("the replica that is kept has an index: %v; the one that has gone: %v", kept, gone)
	}
}
