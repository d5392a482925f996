package replica

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

func open(t *testing.T) *Replica {
	r, err := Open(t.TempDir(), Membership{Node: "a", Peers: []string{"127.0.0.1:0"}, Listening: func(string) {}, OnReport: func([]byte) {}}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// alone has a server outside any cluster, which leads its streams without an election.
func alone(t *testing.T) *Replica {
	r := open(t)
	options := engineOptions(r.Replicas())
	options.DontListen = true
	e, err := newEngine(options, r.log)
	must(t, err)
	must(t, e.start())
	m := &member{engine: e}
	m.client, err = m.connect("")
	must(t, err)
	m.system = m.client
	r.current.Store(m)
	t.Cleanup(m.stop) // a purge may still be writing
	return r
}

func (r *Replica) logOf(t *testing.T, vhost string) journal.Log {
	must(t, r.Create(t.Context(), vhost, 1, "a"))
	l, err := r.Log(t.Context(), vhost, 0)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestAStreamIsALog(t *testing.T) { journaltest.Contract(t, alone(t).logOf) }

func TestAnAppendIsRefusedAfterAnotherWritersRecord(t *testing.T) {
	r := alone(t)
	deposed := r.logOf(t, "/")
	journaltest.Fill(t, r.logOf(t, "/"), 1, 1, 10)
	wantError(t, journal.AppendOne(deposed, 1, nil), "wrong last sequence")
	journaltest.WantRecords(t, r.logOf(t, "/"), 1, 1, 10)
}

// The server would serve the same records, so only this shows that the short cut is taken.
func TestAReplayReadsTheBlocksItselfUpToAnyDamage(t *testing.T) {
	const records, size = 30, 500 << 10
	r := alone(t)
	l := r.logOf(t, "/").(*replicaLog)
	journaltest.Fill(t, l, 1, records, size)
	readFrom := func(first uint64) uint64 {
		want := first
		next, err := (&reader{log: l, last: records}).readBlocks(first, func(seq uint64, got []byte) error {
			if seq != want || !bytes.Equal(got, journaltest.Content(seq, size)) {
				t.Errorf("record %d is wrong, or is not %d", seq, want)
			}
			want++
			return nil
		})
		must(t, err)
		if next != want {
			t.Errorf("it passed on records up to %d, and goes on at %d", want-1, next)
		}
		return next
	}
	if next := readFrom(11); next != records+1 {
		t.Errorf("it stopped at record %d of a sound journal", next)
	}
	blocks, err := streamFiles(r.Replicas(), l.stream).blocks()
	must(t, err)
	content, err := os.ReadFile(blocks[1])
	must(t, err)
	content[size+size/2] ^= 1 // A block holds eight, so this is in the tenth.
	must(t, os.WriteFile(blocks[1], content, 0o600))
	if next := readFrom(1); next != 10 {
		t.Errorf("it stopped at record %d, and the damage is in 10", next)
	}
	wantError(t, journaltest.Verify(l, 1, records, size), `virtual host "/"`)
}

func TestJetStreamsLimitDoesNotFollowTheFreeSpace(t *testing.T) {
	r := alone(t)
	free, err := r.Free()
	must(t, err)
	if limit := r.current.Load().server.JetStreamConfig().MaxStore; limit/1000 < free {
		t.Fatalf("JetStream would refuse writes at %d bytes, with %d free", limit, free)
	}
}

func TestAMembersClientPortAdmitsNobodyElse(t *testing.T) {
	r := open(t)
	must(t, r.Start())
	server := r.current.Load().server
	for _, token := range []string{"", "guess"} {
		conn, err := nats.Connect(server.ClientURL(), nats.Token(token), nats.Timeout(diskTimeout))
		conn.Close()
		wantError(t, err, "uthorization")
	}
	if server.Node() != PeerID("a") {
		t.Errorf("Raft calls the node %s, and PeerID gives %s", server.Node(), PeerID("a"))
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
