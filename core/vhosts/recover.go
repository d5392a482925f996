package vhosts

import (
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/refusal"
)

// keeper is a Manager as its broker sees it. broker.Keeper says what each method is for.
type keeper struct{ *Manager }

func (k keeper) Failed(v *broker.VirtualHost, cause error) {
	if k.options.Placed {
		v.Log().Warn("this node can no longer write the journal; dropping connections", "cause", cause)
		return
	}
	v.Log().Error("the journal has failed; dropping connections and recovering from disk", "error", cause)
	k.workers.Go(func() { k.rebuild(v) })
}

func (k keeper) Unavailable(vhost string, cause error) *refusal.Error {
	if k.options.Placed {
		return broker.ErrMoving(vhost)
	}
	return refusal.New(refusal.Unavailable, "virtual host %q cannot use its storage and is recovering: %v", vhost, cause)
}

func (k keeper) HasKeys() bool {
	k.changing.Lock()
	defer k.changing.Unlock()
	return len(k.config.Keys) > 0
}

// unavailable is the refusal for an operation that has met a failure of the journal.
func (m *Manager) unavailable(v *broker.VirtualHost, cause error) error {
	if err := v.Err(); err != nil {
		return err
	}
	return keeper{m}.Unavailable(v.Name(), cause)
}

// rebuild replaces a virtual host whose journal has failed. What is in memory may
// be ahead of the disk, so none of it is kept: this is start-up over again.
func (m *Manager) rebuild(failed *broker.VirtualHost) {
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		done := m.replace(failed)
		if done {
			return
		}
		select {
		case <-m.stop:
			return
		case <-time.After(pause):
		}
	}
}

func (m *Manager) replace(failed *broker.VirtualHost) (done bool) {
	m.changing.Lock()
	defer m.changing.Unlock()
	if m.control.Draining() || m.host(failed.Name()) != failed {
		return true
	}
	_ = failed.Close(broker.ErrStopping) // its error has been logged
	v, err := m.open(failed.Name(), m.config)
	if err != nil {
		failed.Log().Error("cannot recover the virtual host yet", "error", err)
		return false
	}
	m.put(v.Name(), v)
	v.Log().Info("recovered the virtual host from its journal")
	return true
}
