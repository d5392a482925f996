package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	// In the broker's store, a change's key is this and its id.
	changePrefix = "change "
	maxChanges   = 2000
	maxDetail    = 400
)

// changes are the latest administrative acts, oldest first.
type changes struct {
	mu   sync.Mutex
	kept []api.Change
}

func changeKey(c api.Change) string { return changePrefix + strconv.FormatUint(c.ID, 10) }

// LoadChanges reads the record of changes from what the broker has stored.
func (s *Server) LoadChanges(stored map[string]string) error {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	s.changes.kept = nil
	for key, text := range stored {
		if strings.HasPrefix(key, changePrefix) {
			var change api.Change
			if err := json.Unmarshal([]byte(text), &change); err != nil {
				return fmt.Errorf("the record of %s in the journal is damaged: %w", key, err)
			}
			s.changes.kept = append(s.changes.kept, change)
		}
	}
	slices.SortFunc(s.changes.kept, func(a, b api.Change) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

// record notes a change that the caller has made. The detail must hold no secret.
func (s *Server) record(c *call, action, vhost, target, detail string) {
	s.Record(api.Change{User: c.user.Name(), From: c.from.String(), Action: action, VHost: vhost, Target: target, Detail: detail})
}

// Record gives a change its id and time, and returns once it is in the log and on
// disk. The change stands whether or not the disk takes its record.
func (s *Server) Record(change api.Change) {
	if len(change.Detail) > maxDetail {
		change.Detail = strings.ToValidUTF8(change.Detail[:maxDetail], "") + "…"
	}
	s.log.Info("administrative change", "action", change.Action, "vhost", change.VHost, "target", change.Target,
		"detail", change.Detail, "user", change.User, "client", change.From)
	var err error
	if p := s.peers.Load(); p == nil {
		err = s.keep(change)
	} else {
		err = s.keepInCluster(p, change)
	}
	if err != nil {
		s.log.Error("the record of that change is not on disk", "error", err)
	}
}

// keepInCluster finds the node that has the record: the one that serves the default virtual host.
func (s *Server) keepInCluster(p *peers, change api.Change) (outcome error) {
	ctx, cancel := context.WithTimeout(context.Background(), electionTime)
	defer cancel()
	err := relay.TryServingNode(ctx, p, broker.DefaultHost, func(node string) error {
		if node == p.Name() {
			outcome = s.keep(change)
		} else if _, outcome = callPeer[api.Change, struct{}](ctx, p, node, "/change", change); isUnsent(outcome) {
			return outcome
		}
		return nil
	})
	return cmp.Or(err, outcome)
}

func (s *Server) keep(change api.Change) error {
	all := &s.changes
	all.mu.Lock()
	defer all.mu.Unlock()
	change.ID, change.Time = 1, time.Now().UTC()
	if n := len(all.kept); n > 0 {
		change.ID += all.kept[n-1].ID
	}
	text, _ := json.Marshal(change) // text, a number and the present time cannot fail
	writes := map[string]string{changeKey(change): string(text)}
	for all.kept = append(all.kept, change); len(all.kept) > maxChanges; all.kept = all.kept[1:] {
		writes[changeKey(all.kept[0])] = ""
	}
	return s.hub.Load().Broker.Store(writes)
}

type changesInput struct {
	InHub
	Limit int `query:"limit" default:"100" minimum:"1" maximum:"2000"`
}

func (s *Server) listChanges(_ *call, in *changesInput) ([]api.Change, error) {
	s.changes.mu.Lock()
	defer s.changes.mu.Unlock()
	found := []api.Change{}
	for _, change := range slices.Backward(s.changes.kept) {
		if in.covers(change.VHost) && len(found) < in.Limit {
			found = append(found, change)
		}
	}
	return found, nil
}
