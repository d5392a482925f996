package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

const (
	// clusterDir is where a member has its replicas.
	clusterDir = "cluster"
	// restoredFile has the checksum of the backup that made the folder, until a hub
	// has used it. Such a folder can become a single node's or start a cluster.
	restoredFile = "restored"
	// joinedFile is among the files whose loss it is there to show.
	joinedFile = clusterDir + "/joined"
)

// A memberError refuses a member's folder to a single node.
type memberError struct {
	folder folder
	node   string
}

func (e *memberError) Error() string {
	return fmt.Sprintf("the data folder %s belongs to node %q of a cluster, and the configuration has no cluster section; put that back or, to go on as a single node, take a backup of the running cluster with sluice backup and make a new folder of it with sluice restore",
		e.folder, e.node)
}

func (e *memberError) unrepairable() error {
	return fmt.Errorf("the data folder %s belongs to node %q of a cluster, and one replica cannot be repaired by itself; start the node, and it replaces what is damaged with a copy from the others",
		e.folder, e.node)
}

// checkMode is for the member of that name or, with none, for a single node.
func (f folder) checkMode(found format, node string) error {
	switch {
	case found.Mode == modeCluster && node == "":
		return &memberError{f, found.Node}
	case found.Mode == modeCluster && found.Node != node:
		return fmt.Errorf("the data folder %s belongs to node %q, and cluster.node is %q; a node keeps its name, so change it back, or give this node a new folder", f, found.Node, node)
	case found.Mode != modeCluster && found.Mode != modeSingle:
		return fmt.Errorf("the data folder %s was made in mode %q, which this Sluice does not know; run the release that wrote it, or choose another folder", f, found.Mode)
	case found.Mode == modeSingle && node != "" && f.restoredFrom() == "":
		return fmt.Errorf("the data folder %s belongs to a single node, and the configuration has a cluster section; to bring its messages into a cluster, start it without that section, take a backup with sluice backup, and make one node's folder of it with sluice restore; otherwise choose a new folder", f)
	}
	return nil
}

// restoredFrom returns what restoredFile says, or nothing.
func (f folder) restoredFrom() string {
	sum, _ := os.ReadFile(f.path(restoredFile))
	return strings.TrimSpace(string(sum))
}

func (f folder) forgetRestored() error {
	err := os.Remove(f.path(restoredFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, disk.SyncDir(string(f)))
}
