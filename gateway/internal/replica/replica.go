// Package replica keeps a cluster's journals as JetStream streams, which the Raft of an
// embedded NATS server replicates. It knows nothing of what a record holds, nor of which
// node should lead. It is not API.
package replica

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

const (
	account = server.DEFAULT_GLOBAL_ACCOUNT

	// A stream takes its server's records on one subject, and a backup's on another.
	journalPrefix = "journal."
	seedPrefix    = "seed."
	newsSubject   = "sluice.news"
)

// Membership is how a node reaches the others.
type Membership struct {
	Node, Advertise string
	Peers           []string
	// TLS is for both ends of a route.
	TLS *tls.Config
	// Listening is told the loopback address to which routes must be passed.
	Listening func(address string)
	// Hear is given what any other node announces. Calls do not overlap.
	Hear func(news []byte)
}

// A Replica is the open data folder of a member of a cluster. Every journal is a
// replicated stream, and all that decides who may write one is JetStream's Raft.
// It is safe for concurrent use.
type Replica struct {
	*store.Member
	membership Membership
	log        *slog.Logger

	life    sync.Mutex // held through Revive and Close
	closed  bool
	current atomic.Pointer[member] // nil until Start
}

// A member is an engine that is part of a cluster.
type member struct {
	*engine
	client, system *nats.Conn
}

// Open locks the data folder, creating it if need be. Call Start, and in the end Close.
func Open(dir string, m Membership, log *slog.Logger) (*Replica, error) {
	folder, err := store.OpenMember(dir, m.Node)
	if err != nil {
		return nil, err
	}
	return &Replica{Member: folder, membership: m, log: log}, nil
}

func (r *Replica) options(gate *gate) *server.Options {
	m := r.membership
	o := engineOptions(r.Replicas())
	o.ServerName, o.Tags = m.Node, []string{nodeTag(m.Node)}
	// A server without a client port takes no routes.
	o.Host, o.Port, o.CustomClientAuthentication = "127.0.0.1", server.RANDOM_PORT, gate
	o.AuthTimeout = patience.Seconds()
	// Appends, reads and their answers never cross a route. So only the leader's own hub can write
	// a journal, and no read is answered by another replica, which might lag.
	local := &server.SubjectPermission{Deny: []string{journalPrefix + ">", "$JS.API.DIRECT.GET.>", localInbox + ">"}}
	o.Cluster = server.ClusterOpts{
		Name: "sluice", Host: "127.0.0.1", Port: server.RANDOM_PORT, Advertise: m.Advertise, NoAdvertise: true,
		TLSConfig: m.TLS, TLSTimeout: 5, Permissions: &server.RoutePermissions{Import: local, Export: local},
		PoolSize: 1, Compression: server.CompressionOpts{Mode: server.CompressionOff},
		// A route that has gone silent is made anew. Left to TCP's back-off, it would
		// stay down long after a partition had healed.
		PingInterval: 2 * time.Second, MaxPingsOut: 3, WriteDeadline: 10 * time.Second,
		// For a node that has joined since this one read its list of peers.
		ConnectRetries: 120,
	}
	for _, peer := range m.Peers {
		o.Routes = append(o.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	return o
}

func nodeTag(node string) string { return "node:" + node }

// Start runs the server, which looks for the other nodes and takes part in their
// elections. Until then nothing that concerns a journal may be called.
func (r *Replica) Start() error {
	gate := &gate{client: rand.Text(), system: rand.Text()}
	e, err := newEngine(r.options(gate), r.log)
	if err == nil {
		e.token, gate.server = gate.client, e.server
		err = e.start()
	}
	if err != nil {
		return fmt.Errorf("start storage in %s: %w", r.Folder, err)
	}
	m := &member{engine: e}
	if m.client, err = m.connect(gate.client); err == nil {
		m.system, err = m.connect(gate.system)
	}
	if err == nil {
		_, err = m.client.Subscribe(newsSubject, func(news *nats.Msg) { r.membership.Hear(news.Data) })
	}
	if err == nil {
		_, err = m.client.Subscribe(erasedPrefix+PeerID(r.membership.Node), m.answerFloorQuestion)
	}
	if err != nil {
		m.stop()
		return fmt.Errorf("connect to storage in %s: %w", r.Folder, err)
	}
	r.current.Store(m)
	r.membership.Listening(e.server.ClusterAddr().String())
	return nil
}

func (m *member) connect(token string) (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(m.server), nats.Token(token), nats.NoEcho(), nats.NoReconnect(), nats.Timeout(patience),
		nats.ClosedHandler(func(*nats.Conn) { m.fail(errors.New("the connection to storage has closed")) }))
}

func (m *member) stop() {
	m.fail(journal.ErrClosed)
	m.client.Close()
	m.system.Close()
	m.engine.stop()
}

// A gate admits only this process to the client port, whose tokens never leave it.
type gate struct {
	client, system string
	server         *server.Server
}

// Check implements server.Authentication.
func (g *gate) Check(c server.ClientAuthentication) bool {
	is := func(token string) bool {
		return subtle.ConstantTimeCompare([]byte(c.GetOpts().Token), []byte(token)) == 1
	}
	if is(g.system) {
		c.RegisterUser(&server.User{Account: g.server.SystemAccount()})
		return true
	}
	return is(g.client)
}

// Announce sends news to the nodes that can be reached, or loses it.
func (r *Replica) Announce(news []byte) {
	if m := r.current.Load(); m != nil {
		_ = m.client.Publish(newsSubject, news) // it is repeated, and Revive deals with a failure
	}
}

// Revive starts storage again if a write has failed, which JetStream does not get over.
func (r *Replica) Revive() error {
	r.life.Lock()
	defer r.life.Unlock()
	m := r.current.Load()
	if r.closed || m.failure() == nil {
		return nil
	}
	r.log.Warn("restarting storage", "cause", m.failure())
	m.stop()
	return r.Start()
}

// Close stops the server and unlocks the folder.
func (r *Replica) Close() error {
	r.life.Lock()
	defer r.life.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	if m := r.current.Load(); m != nil {
		_ = m.client.FlushTimeout(time.Second) // the last news is a courtesy
		m.stop()
	}
	return r.Member.Close()
}
