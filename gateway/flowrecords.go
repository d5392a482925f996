package gateway

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/flow"
)

// recordScope has a flowRecord for each name, in the journal of the flows' virtual host.
const recordScope = "\x00flows"

// A flowRecord is what the hub remembers of a flow beside its configuration. It lasts as long as the flow's keys.
type flowRecord struct {
	// ID is flow.Flow.ID, and Scope is where the flow keeps its keys.
	ID    string `json:"id"`
	Scope string `json:"scope"`
	// Ends and Settings are digests, by which the flow is recognised under another name.
	Ends     string `json:"ends"`
	Settings string `json:"settings"`
	// Stopped is an operator's word, for as long as it differs from the flow's stopped setting.
	Stopped *bool `json:"stopped,omitempty"`
}

// flowRecords are a virtual host's, by the flows' names.
type flowRecords map[string]flowRecord

// changeFlowRecords stores what change makes of them, and returns once that is on disk.
func changeFlowRecords(session *broker.Session, change func(flowRecords)) (flowRecords, error) {
	stored, err := session.Keys(recordScope)
	if err != nil {
		return nil, err
	}
	records := flowRecords{}
	for name, text := range stored {
		var record flowRecord
		if err := json.Unmarshal([]byte(text), &record); err != nil {
			return nil, fmt.Errorf("the journal's record of flow %q is damaged: %w", name, err)
		}
		records[name] = record
	}
	change(records)

	tx, changed := session.Begin(), false
	defer tx.Rollback()
	for name, record := range records {
		text, _ := json.Marshal(record) // strings and a bool cannot fail
		if string(text) != stored[name] {
			changed, err = true, errors.Join(err, tx.Remember(recordScope, name, string(text)))
		}
	}
	for name := range stored {
		if _, kept := records[name]; !kept {
			changed, err = true, errors.Join(err, tx.Forget(recordScope, name))
		}
	}
	if err != nil || !changed {
		return records, err
	}
	return records, cmp.Or(tx.Commit(), session.Conn().Sync())
}

// follow brings the records in line with the flows that there are now. A new flow with the ends of one
// that is gone is that flow renamed, and takes over its record. roll is the content of rollScope.
func (r flowRecords) follow(flows map[string]*builtFlow, roll map[string]string) {
	gone, taken := map[string][]string{}, map[string]bool{} // names by ends, and IDs
	for name, record := range r {
		_, hasKeys := roll[record.Scope]
		if flows[name] == nil && !hasKeys {
			delete(r, name)
			continue
		}
		taken[record.ID] = true
		if flows[name] == nil {
			gone[record.Ends] = append(gone[record.Ends], name)
		}
	}
	for _, names := range gone {
		slices.SortFunc(names, func(a, b string) int {
			return cmp.Or(cmp.Compare(missedAt(roll[r[b].Scope]), missedAt(roll[r[a].Scope])), cmp.Compare(a, b))
		})
	}
	var newcomers []string
	for _, name := range slices.Sorted(maps.Keys(flows)) {
		_, hasKeys := roll[flows[name].settings.keyScope(name)]
		switch _, known := r[name]; {
		case known:
		case hasKeys && !taken[name]: // format 1 need have no records
			r[name], taken[name] = flowRecord{ID: name}, true
		default:
			newcomers = append(newcomers, name)
		}
	}
	// Of several that fit, the one with all the same settings comes first, and then the last to go.
	for _, exactly := range []bool{true, false} {
		newcomers = slices.DeleteFunc(newcomers, func(name string) bool {
			f := flows[name]
			i := slices.IndexFunc(gone[f.ends], func(old string) bool { return !exactly || r[old].Settings == f.digest })
			if i >= 0 {
				old := gone[f.ends][i]
				r[name], gone[f.ends] = r[old], slices.Delete(gone[f.ends], i, i+1)
				delete(r, old)
			}
			return i >= 0
		})
	}
	for _, name := range newcomers {
		id := name
		for n := 2; taken[id] || isIn(roll, flows[name].settings.keyScope(id)); n++ {
			id = fmt.Sprintf("%s-%d", name, n)
		}
		r[name], taken[id] = flowRecord{ID: id}, true
	}
	for name, record := range r {
		f := flows[name]
		if f != nil {
			record.Scope, record.Ends, record.Settings = f.settings.keyScope(record.ID), f.ends, f.digest
		}
		if f == nil || record.Stopped != nil && *record.Stopped == f.settings.stopped() {
			record.Stopped = nil
		}
		r[name] = record
	}
}

func isIn(roll map[string]string, scope string) bool {
	_, found := roll[scope]
	return found
}

// missedAt reads an entry of the roll. A flow that has only just gone has no time there yet.
func missedAt(entry string) int64 {
	seconds, err := strconv.ParseInt(entry, 10, 64)
	if err != nil {
		return math.MaxInt64
	}
	return seconds
}

// looseKeys are those of a remote end that may change along with a flow's name. The others may pick
// another queue, folder or recipient, and what the flow has kept would then be wrong.
var looseKeys = []string{"url", "urls", "password", "timeout", "every", "cron", "time_zone", "continuous", "pattern", "exclude", "settle", "after", "move_to"}

// digests returns those of a flowRecord. They cover no password.
func (f *flowSettings) digests() (ends, settings string) {
	shown := f.at.Rewritten(f.own.shownValue)
	sum, remote := sha256.New(), shown.Key("to")
	if f.acquisition != nil {
		remote = shown.Key("from")
		fmt.Fprintf(sum, "into %q\n", f.acquisition.To)
	} else {
		fmt.Fprintf(sum, "out of %q %q\n", f.distribution.From, f.distribution.Settings.Selector)
	}
	for _, end := range f.endpoints() {
		for _, u := range flow.URLs(end) {
			u.User = url.User(cmp.Or(end.User, u.User.Username()))
			fmt.Fprintln(sum, u)
		}
	}
	keys := maps.Collect(remote.Keys())
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !slices.Contains(looseKeys, key) {
			fmt.Fprintf(sum, "%s %s\n", key, keys[key].JSON())
		}
	}
	whole := sha256.Sum256(shown.JSON())
	return hex.EncodeToString(sum.Sum(nil)[:16]), hex.EncodeToString(whole[:16])
}
