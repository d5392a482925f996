package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/internal/peer"
)

// The run-time definitions are in the default virtual host's journal. The node that
// serves it reports their revision, and the others fetch them when they are behind.
const (
	revisionKey = "revision of the definitions"

	storedMethod peer.Method[storedRequest, map[string]string] = "hub.stored"
	storeMethod  peer.Method[map[string]string, struct{}]      = "hub.store"

	// definitionTime covers an election.
	definitionTime = 15 * time.Second
	// checkTime is how long a takeover waits for the definitions before it is left to another node.
	checkTime = 3 * time.Second
)

func revisionOf(stored map[string]string) uint64 {
	revision, _ := strconv.ParseUint(stored[revisionKey], 10, 64) // none is 0
	return revision
}

// adopt puts stored definitions into effect, unless they are old. It needs Hub.mu.
// A node that takes the default virtual host over needs all else that is stored too.
func (m *clusterNode) adopt(stored map[string]string, takingOver bool) error {
	h, revision := m.hub, revisionOf(stored)
	switch {
	case h.closed:
		return errors.New("the hub is stopping")
	case m.adopted && revision <= m.revision && takingOver:
		return h.admin.LoadChanges(stored)
	case m.adopted && revision <= m.revision:
		return nil
	}
	c, _, err := h.readStored(h.config, stored)
	var next build
	if err == nil {
		next, err = h.prepare(c, c.made)
	}
	if err == nil {
		m.revision = revision
		err = h.apply(next, m.waiting...)
		m.waiting = nil
	} else if m.adopted {
		err = errors.Join(err, h.broker.Configure(h.brokerConfig(h.build)))
	}
	if m.adopted {
		m.noteAdoption(stored, err)
		return err
	}
	m.adopted = err == nil
	select {
	case m.started <- err:
	default:
	}
	return err
}

// noteAdoption takes the node out of service if it has failed, and else back in. It needs Hub.mu.
func (m *clusterNode) noteAdoption(stored map[string]string, err error) {
	h := m.hub
	switch {
	case err != nil && revisionOf(stored) > m.revision:
		m.rejected = stored
		if m.complaint != err.Error() {
			m.complaint = err.Error()
			h.log.Error("this node cannot use the cluster's definitions, and serves no virtual host until it can; correct its file, and reload", "error", err)
			h.cluster.Reject(err)
		}
	case err != nil:
		h.log.Error("cannot put all of the cluster's definitions into effect", "error", err)
	case m.rejected != nil && m.revision >= revisionOf(m.rejected):
		m.rejected, m.complaint = nil, ""
		h.log.Info("this node has the cluster's definitions again")
		h.cluster.Reject(nil)
	}
}

// screen keeps a node with old definitions from going by them at a login. The file's
// users are left, so that an operator can look and reload.
func (m *clusterNode) screen(name string) error {
	if filed := m.filed.Load(); filed != nil && (*filed)[name] {
		return nil
	}
	return m.hub.cluster.Outdated()
}

// followDefinitions keeps this node's definitions up to date until ctx ends.
func (m *clusterNode) followDefinitions(ctx context.Context) {
	h := m.hub
	for {
		_, changed := h.cluster.Serving(broker.DefaultHost)
		revision, served := h.cluster.Revision()
		h.mu.Lock()
		if !served && m.rejected != nil {
			// Perhaps no node that is left can serve them, until it is reloaded.
			_ = m.adopt(m.rejected, false) // which reports a failure
		}
		rejected := m.rejected != nil
		behind := served && (!m.adopted || rejected || m.revision < revision)
		h.mu.Unlock()
		var retry <-chan time.Time
		if behind && m.catchUp(ctx) != nil || rejected {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

// catchUp adopts all that has been stored so far.
func (m *clusterNode) catchUp(ctx context.Context) error {
	m.hub.mu.Lock()
	known := storedRequest{Adopted: m.adopted, Revision: m.revision}
	m.hub.mu.Unlock()
	stored, err := askDefaultHost(ctx, m.hub.cluster, storedMethod, known, m.storedSince)
	if err != nil || stored == nil {
		return err
	}
	m.hub.mu.Lock()
	defer m.hub.mu.Unlock()
	return m.adopt(stored, false)
}

// askDefaultHost makes a request of the node that serves it. here answers if that is this one.
func askDefaultHost[Reply, Request any](ctx context.Context, n *cluster.Node, method peer.Method[Request, Reply], request Request, here func(Request) (Reply, error)) (none Reply, _ error) {
	node, _ := n.Serving(broker.DefaultHost)
	switch node {
	case "":
		return none, &broker.Error{Code: broker.Unavailable, Text: "no node serves the virtual host /, which keeps the definitions; try again"}
	case n.Name():
		return here(request)
	}
	return method.Call(ctx, n.Network(), node, request)
}

type storedRequest struct {
	Adopted  bool   `json:"adopted"`
	Revision uint64 `json:"revision"`
}

// storedSince returns nil if the caller has the latest.
func (m *clusterNode) storedSince(known storedRequest) (map[string]string, error) {
	stored, err := m.Stored()
	if err != nil || known.Adopted && known.Revision >= revisionOf(stored) {
		return nil, err
	}
	return stored, nil
}

// define stores changes that were checked against this node's revision. It needs Hub.mu.
func (m *clusterNode) define(changes map[string]string) error {
	ctx, cancel := context.WithTimeout(m.hub.serving, definitionTime)
	defer cancel()
	changes[revisionKey] = strconv.FormatUint(m.revision+1, 10)
	_, err := askDefaultHost(ctx, m.hub.cluster, storeMethod, changes, m.storeNext)
	if err == nil {
		m.revision++
	}
	return err
}

// storeNext refuses changes that were made without knowledge of the latest ones.
func (m *clusterNode) storeNext(changes map[string]string) (struct{}, error) {
	m.storing.Lock()
	defer m.storing.Unlock()
	stored, err := m.Stored()
	if err == nil && revisionOf(changes) != revisionOf(stored)+1 {
		err = &broker.Error{Code: broker.Unavailable, Text: "the definitions were changed on another node at the same moment; try again"}
	}
	if err == nil {
		err = m.Store(changes)
	}
	return struct{}{}, err
}

// serveStore adopts the changes too, since the others go by this node's revision.
func (m *clusterNode) serveStore(conn net.Conn) {
	storeMethod.Answer(conn, m.storeNext)
	_ = m.catchUp(m.hub.serving) // adopt reports its own failure, and any other means that a successor will adopt them
}

// lockDefinitions takes mu for a change to the definitions. In a cluster it first brings
// them up to date, and unlock waits for the change to reach the other nodes.
func (h *Hub) lockDefinitions() (unlock func(), err error) {
	if h.node == nil {
		h.mu.Lock()
		return h.mu.Unlock, nil
	}
	ctx, cancel := context.WithTimeout(h.serving, definitionTime)
	defer cancel()
	if _, err = h.cluster.Await(ctx, broker.DefaultHost); err != nil {
		return nil, &broker.Error{Code: broker.Unavailable, Text: err.Error()}
	}
	if err = h.node.catchUp(ctx); err != nil {
		return nil, fmt.Errorf("fetch the cluster's definitions: %w", err)
	}
	h.mu.Lock()
	before := h.node.revision
	return func() {
		changed := h.node.revision != before
		if h.mu.Unlock(); changed {
			ctx, cancel := context.WithTimeout(h.serving, definitionTime)
			defer cancel()
			h.cluster.Settle(ctx)
		}
	}, nil
}
