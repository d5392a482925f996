package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/distribution/outflow"
)

const (
	// removedFlowLife is how long a flow's keys outlast it, so that one which is
	// taken out for a while does not take everything again.
	removedFlowLife = 90 * 24 * time.Hour
	// rollScope lists the scopes of a virtual host's flows, each with the time when
	// it was first missed, or nothing. No flow has an empty name.
	rollScope   = ""
	forgetBatch = 256
)

// keyScope returns where the flow keeps what it remembers.
func (f *flowSettings) keyScope() string {
	if f.acquisition != nil {
		return f.acquisition.Name
	}
	return outflow.KeyScope(f.distribution.Name)
}

// tidyFlowKeysDaily returns when ctx ends.
func (h *Hub) tidyFlowKeysDaily(ctx context.Context) {
	daily := time.NewTicker(24 * time.Hour)
	defer daily.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-daily.C:
		}
		h.mu.Lock()
		if !h.closed {
			h.tidyFlowKeys(h.config)
		}
		h.mu.Unlock()
	}
}

// tidyFlowKeys needs mu, so that no flow comes back while its keys go.
func (h *Hub) tidyFlowKeys(c *Config) {
	for vhost := range c.vhosts() {
		if h.hostsFlows(vhost) {
			h.tidyFlowKeysOf(c, vhost)
		}
	}
}

func (h *Hub) tidyFlowKeysOf(c *Config, vhost string) {
	present := map[string]bool{}
	for key, settings := range c.flows() {
		if key.vhost == vhost {
			present[settings.keyScope()] = true
		}
	}
	if err := callRoll(h.broker, vhost, present, time.Now()); err != nil {
		h.log.Warn("could not tidy the keys of removed flows", "vhost", vhost, "error", err)
	}
}

// callRoll notes which scopes have a flow, and empties those that have long had none.
func callRoll(b *broker.Broker, vhost string, present map[string]bool, now time.Time) error {
	conn, err := b.Connect(broker.ConnOptions{Host: vhost, User: access.System("hub"), Protocol: "flow", Internal: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	session := conn.Session(0)
	roll, err := session.Keys(rollScope)
	if err != nil {
		return err
	}
	tx := session.Begin()
	defer tx.Rollback()
	for scope := range present {
		if missed, known := roll[scope]; !known || missed != "" {
			err = errors.Join(err, tx.Remember(rollScope, scope, ""))
		}
	}
	for scope, missed := range roll {
		switch seconds, _ := strconv.ParseInt(missed, 10, 64); {
		case present[scope]:
		case missed == "":
			err = errors.Join(err, tx.Remember(rollScope, scope, strconv.FormatInt(now.Unix(), 10)))
		case now.Sub(time.Unix(seconds, 0)) > removedFlowLife:
			err = errors.Join(err, emptyScope(session, scope), tx.Forget(rollScope, scope))
		}
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

func emptyScope(session *broker.Session, scope string) error {
	keys, err := session.Keys(scope)
	for batch := range slices.Chunk(slices.Collect(maps.Keys(keys)), forgetBatch) {
		tx := session.Begin()
		for _, key := range batch {
			err = errors.Join(err, tx.Forget(scope, key))
		}
		if err = errors.Join(err, tx.Commit()); err != nil {
			break
		}
	}
	return err
}
