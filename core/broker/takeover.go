package broker

import (
	"log/slog"
	"maps"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/queue"
	"github.com/sluicemq/sluice/core/refusal"
)

// Replayed is a virtual host that has been read from its journal and does not serve
// yet. Call Serve or Discard.
type Replayed struct{ host *host }

// Replay is how a Placed broker takes a virtual host over: it shuts out whoever wrote
// the journal before, and reads it. Calls for one virtual host must not overlap, and
// an earlier one must have been released.
func (b *Broker) Replay(name string) (Replayed, error) {
	h, err := b.replayHost(name)
	return Replayed{h}, err
}

// Follow brings up to date the checkpoint of a virtual host's log that another node writes, so that Replay
// has little to do. It closes the log, and must not overlap a Replay of that virtual host, or its serving.
func (b *Broker) Follow(name string, log journal.Log) error {
	return queue.Follow(log, follower{b.options.Logger.With("vhost", name)}, &b.budget, b.options.Sizes)
}

// A follower owns a journal that is never written or read from. Follow returns its failure.
type follower struct{ log *slog.Logger }

func (follower) Synced()                         {}
func (follower) Loaded()                         {}
func (follower) Failed(error)                    {}
func (f follower) Warn(what string, cause error) { f.log.Warn(what, "cause", cause) }

// Stored is Broker.Stored for the default virtual host before it serves, so that
// it can start with the settings that it holds itself.
func (r Replayed) Stored() map[string]string {
	r.host.mu.Lock()
	defer r.host.mu.Unlock()
	return maps.Collect(r.host.journal.All(hubDefinitions.Name))
}

// Discard closes the journal.
func (r Replayed) Discard() { _ = r.host.journal.Close() } // nothing was confirmed to anyone

// Serve opens the virtual host to clients, or discards it and says why.
func (r Replayed) Serve() error {
	h, b := r.host, r.host.broker
	b.changing.Lock()
	defer b.changing.Unlock()
	switch {
	case b.draining.Load():
		r.Discard()
		return errStopping
	case !b.HasHost(h.name):
		r.Discard()
		return b.absent(h.name)
	}
	if err := h.start(b.config); err != nil {
		return err
	}
	b.mu.Lock()
	b.hosts[h.name] = h
	b.mu.Unlock()
	return nil
}

// Release ends a virtual host's connections, and syncs and closes its journal, so
// that another broker can serve it.
func (b *Broker) Release(name string) {
	h := b.host(name)
	if h == nil {
		return
	}
	_ = h.close(errMoving(name)) // a failure has been logged, and what it lost was never confirmed
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.hosts[name] == h {
		delete(b.hosts, name)
	}
}

// Serves reports whether clients can use a virtual host in this broker.
func (b *Broker) Serves(name string) bool {
	h := b.host(name)
	return h != nil && h.ended.Load() == nil
}

// Touch writes to a virtual host's journal, and waits for that. If another broker has
// taken the virtual host over, it ends here.
func (b *Broker) Touch(name string) error {
	h, err := b.lockServing(name)
	if err != nil {
		return err
	}
	defer h.mu.Unlock()
	if err := h.journal.Touch(); err != nil {
		return h.unavailable(err)
	}
	return nil
}

// storedIfHere returns only what is synced, since other nodes will act on it.
func (b *Broker) storedIfHere() (map[string]string, error) {
	h := b.host(naming.DefaultHost)
	if h == nil {
		return nil, errMoving(naming.DefaultHost)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.ended.Load(); err != nil {
		return nil, err
	}
	stored := maps.Collect(h.journal.All(hubDefinitions.Name))
	if err := h.journal.Wait(h.journal.Tail()); err != nil {
		return nil, h.unavailable(err)
	}
	return stored, nil
}

// absent is the refusal for a virtual host that is not open here.
func (b *Broker) absent(name string) error {
	if b.HasHost(name) {
		return errMoving(name)
	}
	return refusal.New(refusal.NotFound, "there is no virtual host %q", name)
}

func errMoving(name string) *refusal.Error {
	return refusal.New(refusal.Unavailable, "virtual host %q is moving to another node; connect again", name)
}
