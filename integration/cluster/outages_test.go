package cluster

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// An outage is a time for which a client had nothing confirmed, though its node owed it service.
type outage struct {
	client string
	length time.Duration
	end    time.Time
}

// outages finds the longest outage of any client.
type outages struct {
	mu         sync.Mutex
	owedSince  map[string]time.Time            // by node
	lastServed map[string]map[string]time.Time // by node and client
	longest    outage
}

func newOutages() *outages {
	return &outages{owedSince: map[string]time.Time{}, lastServed: map[string]map[string]time.Time{}}
}

// owe says that a node is part of a sound majority, and excuse that it no longer is.
func (o *outages) owe(node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, owed := o.owedSince[node]; !owed {
		o.owedSince[node] = time.Now()
	}
}

func (o *outages) excuse(node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for client := range o.lastServed[node] {
		o.measure(node, client)
	}
	delete(o.owedSince, node)
}

func (o *outages) served(node, client string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.measure(node, client)
	if o.lastServed[node] == nil {
		o.lastServed[node] = map[string]time.Time{}
	}
	o.lastServed[node][client] = time.Now()
}

func (o *outages) measure(node, client string) {
	since, owed := o.owedSince[node]
	if length := min(time.Since(since), time.Since(o.lastServed[node][client])); owed && length > o.longest.length {
		o.longest = outage{client, length, time.Now()}
	}
}

// takeLongest returns the longest outage that has ended since the last call.
func (o *outages) takeLongest() (longest outage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	longest, o.longest = o.longest, outage{}
	return longest
}

func TestAnOutageCountsOnlyWhileServiceIsOwed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutages()
		expect := func(client string, length time.Duration) {
			t.Helper()
			if got := o.takeLongest(); got.client != client || got.length != length {
				t.Errorf("the longest outage is %+v, want %v of %s", got, length, client)
			}
		}
		o.served("a", "busy")
		o.served("a", "starved")
		time.Sleep(time.Minute)
		o.owe("a")
		for range 3 {
			time.Sleep(time.Second)
			o.owe("a")
			o.served("a", "busy")
		}
		expect("busy", time.Second)
		o.excuse("a")
		expect("starved", 3*time.Second)
		time.Sleep(time.Minute)
		o.served("a", "starved")
		expect("", 0)
	})
}
