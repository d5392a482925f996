//go:build interop

package cluster

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// Where a node has the files of its streams, of their Raft groups, and of JetStream's meta group.
const (
	streamFolders = "cluster/jetstream/$G/streams/*/"
	groupFolders  = "cluster/jetstream/$SYS/_js_/S-*/"
	metaFolder    = "cluster/jetstream/$SYS/_js_/_meta_/"
)

// holders returns the files under a node's data folder that match the pattern and have the text.
func holders(t *testing.T, n *hubtest.Node, pattern, text string) (paths []string) {
	t.Helper()
	roots, err := filepath.Glob(filepath.Join(n.DataDir(), pattern))
	hubtest.Must(t, err)
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // a running node may delete some
			if content, err := os.ReadFile(path); err == nil && bytes.Contains(content, []byte(text)) {
				paths = append(paths, path)
			}
			return nil
		})
	}
	return paths
}

// holder waits for such a file.
func holder(t *testing.T, n *hubtest.Node, pattern, text string) (path string) {
	t.Helper()
	hubtest.Eventually(t, fmt.Sprintf("node %s to have %q in %s", n.Name, text, pattern), func() bool {
		found := holders(t, n, pattern, text)
		if len(found) > 0 {
			path = found[0]
		}
		return path != ""
	})
	return path
}

func flipAt(t *testing.T, path string, at func(content []byte) int) {
	t.Helper()
	content, err := os.ReadFile(path)
	hubtest.Must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	hubtest.Must(t, err)
	defer file.Close()
	i := at(content)
	_, err = file.WriteAt([]byte{content[i] ^ 0x40}, int64(i))
	hubtest.Must(t, err)
}

// flipIn flips a bit of a stored message, and returns the file.
func flipIn(t *testing.T, n *hubtest.Node, text string) string {
	t.Helper()
	path := holder(t, n, streamFolders, text)
	flipAt(t, path, func(content []byte) int { return bytes.Index(content, []byte(text)) })
	return path
}

var threeOrders = []string{"order-one", "order-two", "order-three"}

// withOrders returns a whole cluster in which every node has threeOrders.
func withOrders(t *testing.T, config string) *hubtest.Cluster {
	t.Helper()
	c := newCluster(t, 3, config)
	c.Start()
	for _, order := range threeOrders {
		insist(t, c.Nodes[0], "send", "orders", order)
	}
	for _, n := range c.Nodes {
		holder(t, n, streamFolders, threeOrders[2])
	}
	awaitWhole(t, c.Nodes[0], 3)
	return c
}

// servesOrders has a node serve the virtual host from its own files, and checks the messages.
func servesOrders(t *testing.T, n *hubtest.Node, more ...string) {
	t.Helper()
	awaitWhole(t, n, 3)
	insist(t, n, "cluster", "move", "/", n.Name)
	want := slices.Concat(threeOrders, more)
	// The long wait is for a busy machine. The short one after it can only miss a message too many.
	got := strings.Fields(insist(t, n, "receive", "orders", "--count", fmt.Sprint(len(want)), "--wait", "30s"))
	got = append(got, bodies(t, n, "orders")...)
	if !slices.Equal(got, want) {
		t.Errorf("node %s has %q, want %q", n.Name, got, want)
	}
}

func awaitProblem(t *testing.T, asked *hubtest.Node, parts ...string) {
	t.Helper()
	asked.Await(fmt.Sprintf("a problem with %q", parts), func() bool {
		return slices.ContainsFunc(viewOf(asked).Problems, func(problem string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(problem, part) })
		})
	})
}

// tamper has strace change some of a node's system calls until it is terminated.
func tamper(t *testing.T, n *hubtest.Node, calls, how string) *hubtest.Process {
	t.Helper()
	strace := hubtest.Spawn(t, exec.Command("strace", "-f", "-p", fmt.Sprint(n.Pid()), "-o", os.DevNull, "-e", "trace="+calls, "-e", "inject="+calls+":"+how))
	strace.AwaitLog("attached")
	return strace
}

func verify(t *testing.T, n *hubtest.Node) hubtest.Result {
	t.Helper()
	return hubtest.Run(t, exec.Command(hubtest.Binary(t), "verify", "--data", n.DataDir()))
}

func TestWritesThatFailOnEachFollowerInTurnCostNothing(t *testing.T) {
	t.Parallel()
	c := withOrders(t, "")
	leader := leaderOf(t, c, "/")
	var sent []string
	for i, failure := range []struct{ calls, errno, text string }{
		{"fsync,fdatasync", "EIO", "input/output error"},
		{"pwrite64,fsync", "ENOSPC", "no space left"},
	} {
		follower := c.Others(leader)[i]
		strace := tamper(t, follower, failure.calls, "error="+failure.errno)
		insist(t, leader, "send", "orders", failure.errno)
		sent = append(sent, failure.errno)
		awaitProblem(t, leader, "node "+follower.Name+" is not ready: storage has failed", failure.text)
		hubtest.Contains(t, follower.Unready(), "storage has failed")
		hubtest.Contains(t, leader.CLI("cluster"), "storage fault")
		hubtest.Contains(t, leader.CLI("status"), "/queue/orders", "PROBLEMS\nnode "+follower.Name+" is not ready: storage has failed")
		hubtest.Contains(t, leader.CLI("status", "--json"), `"destinations"`, `"problems"`, failure.text)
		hubtest.Contains(t, metricsOf(t, leader), `sluice_cluster_node_storage_failed{node="`+follower.Name+`"} 1`)
		hubtest.Contains(t, refused(t, leader.Hub, 6, "cluster", "move", "/", follower.Name), "cannot take a virtual host", failure.text)

		// However long it lasts, the node passes its clients on.
		follower.AwaitLog(".probe")
		insist(t, follower, "send", "orders", "passed-on")
		sent = append(sent, "passed-on")
		strace.Terminate()
		awaitWhole(t, leader, 3)
		hubtest.Contains(t, metricsOf(t, leader), `sluice_cluster_node_storage_failed{node="`+follower.Name+`"} 0`)
	}
	if status := leader.CLI("status"); strings.Contains(status, "storage") {
		t.Errorf("the status of a mended cluster is %s", status)
	}
	servesOrders(t, c.Others(leader)[0], sent...)
}

func TestAFlippedBitIsFoundAtStartAndRebuilt(t *testing.T) {
	t.Parallel()
	c := withOrders(t, "")
	victim, other := c.Nodes[0], c.Nodes[1]
	for _, n := range c.Nodes {
		n.Stop()
	}
	path := flipIn(t, victim, threeOrders[1])
	if result := verify(t, other); result.Code != 0 || !strings.Contains(result.Stdout, "sound records") {
		t.Errorf("verify gives %+v for a sound node", result)
	}
	if result := verify(t, victim); result.Code != 1 || !strings.Contains(result.Stdout, "damaged or missing in "+filepath.Dir(path)) {
		t.Errorf("verify gives %+v for a damaged node", result)
	}

	c.Start()
	servesOrders(t, victim)
	hubtest.Contains(t, metricsOf(t, other), `sluice_cluster_node_storage_faults_total{node="a"} 1`, `sluice_cluster_node_storage_faults_total{node="b"} 0`)
	holder(t, victim, "set-aside", threeOrders[2])
	if strings.Contains(victim.Log(), "cannot take the virtual host over") {
		t.Error("the damaged replica was chosen to lead")
	}

	// Damage that cannot be repaired yet shows on the other nodes.
	c.Nodes[2].Kill()
	victim.Kill()
	remove(t, fileOf(t, victim, groupFolders+"tav.idx"))
	victim.Launch()
	awaitProblem(t, other, `node a is not ready: this node's replica of virtual host "/" is damaged`, "tav.idx")
	hubtest.Contains(t, metricsOf(t, other), `sluice_cluster_replica_damaged{node="a",vhost="/"} 1`)
}

func TestADiskThatHangsIsReported(t *testing.T) {
	t.Parallel()
	c := withOrders(t, "")
	leader := leaderOf(t, c, "/")
	follower := c.Others(leader)[0]
	strace := tamper(t, follower, "fsync,fdatasync", "delay_enter=600s")
	insist(t, leader, "send", "orders", "meanwhile")
	awaitProblem(t, leader, "node "+follower.Name+" is not ready: this node's disk does not answer")
	strace.Kill()
	servesOrders(t, follower, "meanwhile")
}

// Raft's own log can still be written, so the leader goes on sending heartbeats.
func TestALeaderWhoseDiskHangsOnARecordIsReplaced(t *testing.T) {
	t.Parallel()
	c := withOrders(t, "")
	leader := leaderOf(t, c, "/")
	other := c.Others(leader)[0]
	strace := hubtest.Spawn(t, exec.Command("strace", "-f", "-p", fmt.Sprint(leader.Pid()), "-o", os.DevNull,
		"-P", holder(t, leader, streamFolders, threeOrders[2]), "-e", "trace=pwrite64", "-e", "inject=pwrite64:delay_enter=600s"))
	strace.AwaitLog("attached")
	hubtest.Spawn(t, leader.Command("send", "unanswered", "hangs"))
	other.Await("another node to serve", func() bool {
		vhosts := viewOf(other).VHosts
		return len(vhosts) == 1 && vhosts[0].Leader != "" && vhosts[0].Leader != leader.Name
	})
	insist(t, other, "send", "orders", "meanwhile")
	awaitProblem(t, other, "node "+leader.Name+" is not ready: this node's disk does not answer")
	strace.Kill()
	servesOrders(t, leader, "meanwhile")
}

// A file where a folder should be keeps JetStream from making a replica. It does not try again, and shows no error.
func TestAStuckReplicaIsStartedAgain(t *testing.T) {
	t.Parallel()
	c := withOrders(t, "")
	leader := leaderOf(t, c, "/")
	victim := c.Others(leader)[0]
	victim.Stop()
	insist(t, leader, "vhost", "create", "shop")
	insist(t, leader, "send", "--vhost", "shop", "carts", "cart")
	obstacle := filepath.Join(filepath.Dir(fileOf(t, victim, streamFolders[:len(streamFolders)-1])), filepath.Base(fileOf(t, leader, "cluster/jetstream/$G/streams/shop-*")))
	hubtest.WriteFile(t, obstacle, "")
	victim.Launch()
	victim.AwaitLog("storage is out of service")
	remove(t, obstacle)
	awaitWhole(t, victim, 3)
	insist(t, victim, "cluster", "move", "shop", victim.Name)
	hubtest.Contains(t, insist(t, victim, "receive", "--vhost", "shop", "carts"), "cart")
}

// noise is text that a cluster cannot compress.
func noise(size int) string {
	raw := make([]byte, size/4*3)
	_, _ = rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}
