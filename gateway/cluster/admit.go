package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/internal/clock"
)

// Raft takes it that a node remembers what it has stored. One that has lost its disk
// does not, and its vote could elect a replica that lacks records which only the old
// leader and the lost disk held. JetStream discounts the vote of an empty log, but not
// that of a log which has begun to catch up, or which it takes for a new stream's.
//
// So a node with an empty folder keeps its server off until the others have confirmed a
// write to every journal without it. From then on a majority of them holds all that it
// ever did. If they are too few for that, as in a new cluster, it waits until all answer.

const (
	admitService = "hub.admit"
	proveService = "hub.prove"
)

// An admission is what a peer tells a node that has an empty folder.
type admission struct {
	Node string `json:"node"`
	// Joined says that the peer's own folder has been part of a working cluster.
	Joined bool `json:"joined"`
	// Proved says that every journal has confirmed a write since the question.
	Proved bool `json:"proved"`
}

// awaitAdmission returns false if the node closes first.
func (n *Node) awaitAdmission() bool {
	for warned := map[string]time.Time{}; ; {
		answers, failures := n.askPeers()
		err := admitted(answers, slices.Sorted(maps.Keys(failures)))
		if err == nil {
			n.update(func() { n.admitters = answers })
			return true
		}
		// Short, because a new cluster's first election is quick only if its servers start together.
		wait := 25 * time.Millisecond
		for address, failure := range failures {
			if errors.Is(failure, peer.ErrOtherSecret) {
				if err = failure; time.Since(warned[address]) > time.Minute {
					warned[address] = time.Now()
					n.log.Error(otherSecret, "peer", address)
				}
			}
		}
		if time.Since(n.started) > 5*time.Second {
			wait = 500 * time.Millisecond
		}
		n.update(func() { n.outside = err })
		if !clock.Sleep(n.running, wait) {
			return false
		}
	}
}

// admitted returns why a node with an empty folder must still wait.
func admitted(answers []admission, silent []string) error {
	joined := 0
	for _, a := range answers {
		if a.Proved {
			return nil
		} else if a.Joined {
			joined++
		}
	}
	switch {
	case len(silent) > 0 && joined == 0:
		return fmt.Errorf("no majority: a node with an empty data folder waits for a working cluster or, to start one, for all peers; no answer from %s", strings.Join(silent, ", "))
	case len(silent) > 0 || joined > len(answers)/2:
		return errors.New("no majority: this node has an empty data folder, and joins once the others serve every virtual host without it")
	}
	return nil
}

// askPeers ends early once one has the proof.
func (n *Node) askPeers() (answers []admission, failures map[string]error) {
	ctx, cancel := context.WithCancel(n.running)
	defer cancel()
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
	)
	failures = map[string]error{}
	for _, address := range n.settings.Peers {
		asking.Go(func() {
			a := admission{Node: n.Name()}
			var err error
			if address != n.address { // its own name may not resolve yet
				a, err = call[admission](ctx, func(ctx context.Context) (net.Conn, error) { return n.port.Dial(ctx, address, admitService) }, struct{}{})
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[address] = err
			} else if answers = append(answers, a); a.Proved {
				cancel()
			}
		})
	}
	asking.Wait()
	return answers, failures
}

func (n *Node) serveAdmit(conn net.Conn) {
	Answer(conn, func(struct{}) (admission, error) {
		return admission{Node: n.Name(), Joined: n.replica.Joined(), Proved: n.prove()}, nil
	})
}

// prove reports whether every journal confirms a write.
func (n *Node) prove() bool {
	n.mu.Lock()
	served, known := map[string][]string{}, n.plan.VHosts != nil && len(n.unserved()) == 0
	for vhost, node := range n.view.servers {
		served[node] = append(served[node], vhost)
	}
	n.mu.Unlock()
	if !known {
		return false
	}
	for node, vhosts := range served {
		var err error
		if node == n.Name() {
			_, err = n.touchAll(vhosts)
		} else {
			_, err = Call[struct{}](n.running, n, node, proveService, vhosts)
		}
		if err != nil {
			return false
		}
	}
	return true
}

func (n *Node) serveProve(conn net.Conn) { Answer(conn, n.touchAll) }

func (n *Node) touchAll(vhosts []string) (struct{}, error) {
	for _, vhost := range vhosts {
		if err := n.hub.Touch(vhost); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
}
