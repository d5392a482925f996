package store

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

func replicaIn(dir, node string) (*Replica, error) {
	return OpenReplica(dir, Membership{
		Node: node, Peers: []string{"127.0.0.1:0"}, Listening: func(string) {}, Hear: func([]byte) {},
	}, slog.New(slog.DiscardHandler))
}

func TestASingleNodesFolderIsRefusedToAMemberAndKept(t *testing.T) {
	dir := stopped(t, true, 5, 100)
	_, err := replicaIn(dir, "a")
	wantError(t, err, "belongs to a single node", "sluice backup", "sluice restore")
	s := openStore(t, dir)
	wantRecords(t, openLog(t, s, s.Hosts()[0]), 1, 5, 100)
}

func TestAMembersFolderIsRefusedToAllButThatMember(t *testing.T) {
	dir := t.TempDir()
	r, err := replicaIn(dir, "a")
	must(t, err)
	must(t, r.Close())
	refused(t, dir, `node "a" of a cluster`, "sluice backup")
	_, err = replicaIn(dir, "b")
	wantError(t, err, `belongs to node "a"`, "cluster.node")
	_, err = Verify(dir)
	wantError(t, err, "cannot be checked or repaired by itself", "empty one")
	_, _, err = Repair(dir, nil)
	wantError(t, err, "cannot be checked or repaired by itself")
	r, err = replicaIn(dir, "a")
	must(t, err)
	must(t, r.Close())
}

func TestARestoredFolderSuitsEitherModeUntilItIsUsed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	must(t, Restore(bytes.NewReader(sampleBackup(t)), dir, slog.New(slog.DiscardHandler)))
	r, err := replicaIn(dir, "a")
	must(t, err)
	if !r.Restored() {
		t.Error("the member does not see the backup")
	}
	must(t, r.Close())
	must(t, openStore(t, dir).Close())
	_, err = replicaIn(dir, "a")
	wantError(t, err, "belongs to a single node")
}

func TestAMembersClientPortAdmitsNobodyElse(t *testing.T) {
	dir := t.TempDir()
	r, err := replicaIn(dir, "a")
	must(t, err)
	defer r.Close()
	must(t, r.Start())
	server := r.current.Load().server
	for _, token := range []string{"", "guess"} {
		conn, err := nats.Connect(server.ClientURL(), nats.Token(token), nats.Timeout(patience))
		conn.Close()
		wantError(t, err, "uthorization")
	}
	if server.Node() != PeerID("a") {
		t.Errorf("Raft calls the node %s, and PeerID gives %s", server.Node(), PeerID("a"))
	}
	if _, err := os.Stat(r.folder.streams()); err == nil {
		t.Error("the member uses the place where a single node has its streams")
	}
}

func TestAFollowerIsCurrentUnlessItIsFarBehind(t *testing.T) {
	for peer, want := range map[*server.PeerInfo]bool{
		{Current: true}:     true,
		{Lag: 1}:            true,
		{Lag: closeLag - 1}: true,
		{Lag: closeLag}:     false,
		{Pending: true}:     false,
	} {
		j := journalOf(server.StreamDetail{Config: &server.StreamConfig{}, Cluster: &server.ClusterInfo{Replicas: []*server.PeerInfo{peer}}})
		if got := j.Followers[0].Current; got != want {
			t.Errorf("%+v is current: %v", *peer, got)
		}
	}
}
