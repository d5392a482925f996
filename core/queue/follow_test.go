package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/queue"
)

// A watchedLog is a follower's, and is told of each record that is read.
type watchedLog struct {
	followed
	onRead func(seq uint64)
}

func (l watchedLog) Read(first, last uint64, each func(uint64, []byte) error) error {
	return l.followed.Read(first, last, func(seq uint64, record []byte) error {
		l.onRead(seq)
		return each(seq, record)
	})
}

// A follower stops a few records short of the end, which here is before the one that led to a purge.
func TestAFollowerReadsOnlyFromItsCheckpointOnAndCountsAgainstNoDiskLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sizes := tiny
		sizes.Checkpoint = 1 << 30 // the leader writes none, so the purge is among its last records
		leader := open(t, new(journaltest.Disk), sizes, 1<<20)
		defer func() { _ = leader.close() }()
		for i := range uint64(100) {
			places := []journal.Place{{Queue: 1 + i/50, Entry: journal.Entry{ID: leader.NextID(), BodySize: 300}}}
			leader.Put(&journal.Content{Body: journaltest.Content(i, 300)}, places)
			leader.index.Queue(places[0].Queue).Insert(&places[0].Entry, queue.Ready)
			leader.rest(0)
		}
		index, budget, follower := new(journaltest.Index), new(journal.Budget), new(store)
		var reached uint64
		follow := func() {
			checkpoint := reached
			log := watchedLog{followed{leader.disk.Snapshot(), index}, func(seq uint64) {
				reached = seq
				if seq < checkpoint || budget.Disk() != 0 || budget.Live() != 0 {
					t.Fatalf("with a checkpoint at record %d it reads %d, and counts %d bytes of disk", checkpoint, seq, budget.Disk())
				}
			}}
			if err := queue.Follow(log, owner{store: follower}, budget, tiny); err != nil || len(follower.warned) > 0 {
				t.Fatalf("it gives %v, with the warnings %v", err, follower.warned)
			}
		}
		follow()
		leader.index.Queue(1).Purge(true, func(*queue.Entry) bool { return true }, nil)
		leader.rest(time.Minute)
		if first, _, _ := leader.disk.Bounds(); first < 20 || first > reached {
			t.Fatalf("the log begins at record %d, and the checkpoint is at %d", first, reached)
		}
		follow()
	})
}
