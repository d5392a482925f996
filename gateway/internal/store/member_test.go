package store

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/core/journal/journaltest"
)

func TestASingleNodesFolderIsRefusedToAMemberAndKept(t *testing.T) {
	dir := stopped(t, true, 5, 100)
	_, err := OpenMember(dir, "a")
	wantError(t, err, "belongs to a single node", "sluice backup", "sluice restore")
	s := openStore(t, dir)
	journaltest.WantRecords(t, openLog(t, s, s.Hosts()[0]), 1, 5, 100)
}

func TestAMembersFolderIsRefusedToAllButThatMember(t *testing.T) {
	dir := t.TempDir()
	r, err := OpenMember(dir, "a")
	must(t, err)
	must(t, r.Close())
	refused(t, dir, `node "a" of a cluster`, "sluice backup")
	_, err = OpenMember(dir, "b")
	wantError(t, err, `belongs to node "a"`, "cluster.node")
	_, _, err = Repair(dir, nil)
	wantError(t, err, "cannot be repaired by itself", "start the node")
	r, err = OpenMember(dir, "a")
	must(t, err)
	must(t, r.Close())
}

func TestARestoredFolderSuitsEitherModeUntilItIsUsed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	must(t, Restore(bytes.NewReader(sampleBackup(t)), dir, slog.New(slog.DiscardHandler)))
	r, err := OpenMember(dir, "a")
	must(t, err)
	if r.RestoredFrom() == "" {
		t.Error("the member does not see the backup")
	}
	must(t, r.Close())
	must(t, openStore(t, dir).Close())
	_, err = OpenMember(dir, "a")
	wantError(t, err, "belongs to a single node")
}
