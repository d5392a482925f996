//go:build interop

package rabbitapi

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the differential tests")
	seeds     = flag.Uint64("seeds", 3, "how many sequences each differential test plays")
	calls     = flag.Int("calls", 300, "how many calls a sequence has")
)

// statisticsLag is how long RabbitMQ's figures may take to catch up.
const statisticsLag = 20 * time.Second

// A pair is a hub and a RabbitMQ that are given the same calls.
type pair struct {
	hub    *hubtest.Hub
	rabbit *hubtest.Peer
}

func startPair(t *testing.T) pair {
	return pair{hubtest.Start(t, ""), hubtest.RabbitMQWithManagement(t, "collect_statistics_interval = 100", "management.db_cache_multiplier = 0")}
}

// eachSeed runs a subtest for each sequence. They share the pair, so each needs names of its own, or has to clean up.
func eachSeed(t *testing.T, play func(t *testing.T, seed uint64, random *rand.Rand)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { play(t, seed, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// same makes a call on both, ends the test if they answer differently, and returns the hub's answer.
// It repeats a GET for as long as RabbitMQ's statistics may be behind.
func (p pair) same(t *testing.T, c call) answer {
	t.Helper()
	var ours, theirs answer
	var found string
	giveUp := time.Now().Add(statisticsLag)
	hubtest.Eventually(t, "the same answer", func() bool {
		ours, theirs = ask(t, p.hub, c), ask(t, p.rabbit, c)
		found = c.difference(ours, theirs)
		return found == "" || c.method != http.MethodGet || time.Now().After(giveUp)
	})
	t.Logf("%s: %d", c, ours.status)
	if found != "" {
		t.Fatalf("%s\n  Sluice:   %s\n  RabbitMQ: %s", found, ours, theirs)
	}
	return ours
}

// difference returns "" if there is none. Of an error it compares the kind, and not the wording of the reason.
func (c call) difference(ours, theirs answer) string {
	if ours.status != theirs.status || ours.location != theirs.location {
		return "the status or the location differs"
	}
	ignored := c.ignored
	if ours.status >= http.StatusBadRequest {
		ignored = append(slices.Clone(ignored), "reason")
	}
	return differenceAt("body", parseBody(ours.body, ignored, c.unordered), parseBody(theirs.body, ignored, c.unordered))
}

func parseBody(body string, ignored []string, unordered bool) (value any) {
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		return body
	}
	dropFields(value, ignored)
	if rows, isList := value.([]any); isList && unordered {
		slices.SortFunc(rows, func(a, b any) int { return strings.Compare(toJSON(a), toJSON(b)) })
	}
	return value
}

func dropFields(value any, names []string) {
	switch value := value.(type) {
	case object:
		maps.DeleteFunc(value, func(name string, _ any) bool { return slices.Contains(names, name) })
		for _, field := range value {
			dropFields(field, names)
		}
	case []any:
		for _, element := range value {
			dropFields(element, names)
		}
	}
}

// differenceAt takes a missing field for null, as clients do.
func differenceAt(path string, ours, theirs any) string {
	if toJSON(ours) == toJSON(theirs) {
		return ""
	}
	ourFields, _ := ours.(object)
	theirFields, _ := theirs.(object)
	ourRows, _ := ours.([]any)
	theirRows, _ := theirs.([]any)
	var found []string
	switch {
	case ourFields != nil && theirFields != nil:
		both := maps.Clone(ourFields)
		maps.Copy(both, theirFields)
		for _, name := range slices.Sorted(maps.Keys(both)) {
			found = append(found, differenceAt(path+"."+name, ourFields[name], theirFields[name]))
		}
	case len(ourRows) > 0 && len(ourRows) == len(theirRows):
		for i := range ourRows {
			found = append(found, differenceAt(fmt.Sprintf("%s[%d]", path, i), ourRows[i], theirRows[i]))
		}
	default:
		return fmt.Sprintf("%s is %.300s, and on RabbitMQ %.300s\n", path, toJSON(ours), toJSON(theirs))
	}
	return strings.Join(found, "")
}

func TestTheComparisonFindsADifference(t *testing.T) {
	c := call{ignored: []string{"node"}, unordered: true}
	ours := answer{status: 200, body: `[{"a":[1,2],"node":"x"},{"b":null}]`}
	for theirs, differs := range map[answer]bool{
		{status: 200, body: `[{},{"a":[1,2],"node":"y"}]`}: false,
		{status: 200, body: `[{},{"a":[2,1]}]`}:            true,
		{status: 200, body: `[{"c":0},{"a":[1,2]}]`}:       true,
		{status: 200, body: `[{"a":[1,2]}]`}:               true,
		{status: 201, body: ours.body}:                     true,
		{status: 200, body: ours.body, location: "q/k"}:    true,
	} {
		if found := c.difference(ours, theirs); (found != "") != differs {
			t.Errorf("against %s it found %q", theirs, found)
		}
	}
}

func TestUnknownPathsAndLoginsAreRefusedAsByRabbitMQ(t *testing.T) {
	p := startPair(t)
	p.same(t, call{method: "GET", path: "nothing"})
	p.same(t, call{method: "GET", path: "overview", login: "guest:wrong"})
	p.same(t, call{method: "GET", path: "queues/nowhere"})
	for _, query := range []string{"", "page=1", "page=2", "page=0", "page=x", "page=1&page_size=501"} {
		p.same(t, call{method: "GET", path: "queues/%2F/?" + query})
	}
}
