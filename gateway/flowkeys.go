package gateway

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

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

// keyScope returns where the flow, given its ID, keeps what it remembers.
func (f *flowSettings) keyScope(id string) string {
	if f.acquisition != nil {
		return id
	}
	return outflow.KeyScope(id)
}

// callRoll notes which scopes have a flow, and empties those that have long had none.
func callRoll(session *broker.Session, present map[string]bool, now time.Time) error {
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
