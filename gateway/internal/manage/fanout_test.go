package manage_test

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/inspect"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/manage/managetest"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/peer/peertest"
)

// twoNodes returns a cluster in which a serves / and b serves the virtual host v.
func twoNodes(t *testing.T) (places *peertest.Cluster, a, b *managetest.Node) {
	places = peertest.New()
	add := func(name, vhost string) *managetest.Node {
		node := managetest.New(t, policy.Config{Hosts: map[string]policy.HostConfig{vhost: {}}})
		node.SetUsers(accounts)
		node.Defined.Hosts = []string{"/", "v"}
		network := places.Add(name)
		node.Join(network)
		network.Listen(nil, managetest.Quiet)
		t.Cleanup(func() { network.Shutdown(t.Context()) })
		places.Place(vhost, name)
		return node
	}
	return places, add("a", "/"), add("b", "v")
}

func connect(t *testing.T, node *managetest.Node, vhost string) {
	conn := must(node.Broker.Connect(node.As("guest").ConnOptions(vhost)))
	t.Cleanup(conn.Close)
	time.Sleep(time.Second) // so that the next one is younger
}

func TestEitherNodeListsTheWholeHub(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, a, b := twoNodes(t)
		b.Broker.NumberFrom(1000)
		connect(t, b, "v")
		connect(t, a, "/")
		for _, node := range []*managetest.Node{a, b} {
			o := node.As("guest")
			all := must(o.Connections(t.Context(), ""))
			if len(all) != 2 || all[0].Node != "b" || all[1].Node != "a" {
				t.Fatalf("the connections are %+v", all)
			}
			if vhost, err := o.LocateConnection(t.Context(), all[0].ID); vhost != "v" || err != nil {
				t.Errorf("the first is in %q, %v", vhost, err)
			}
			if overview := must(o.Overview(t.Context())); overview.Connections != 2 || !overview.Healthy {
				t.Errorf("the overview is %+v", overview)
			}
		}
	})
}

func TestAListWaitsForAnElectionAndTheOverviewDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		places, a, b := twoNodes(t)
		connect(t, b, "v")
		places.Place("v", "")
		o, start := a.As("monitor"), time.Now()
		if overview := must(o.Overview(t.Context())); overview.Healthy || !strings.Contains(overview.Problems[0], `"v"`) || time.Since(start) > 0 {
			t.Errorf("after %v the overview is %+v", time.Since(start), overview)
		}
		if _, err := o.Connections(t.Context(), ""); manage.CodeOf(err) != manage.Unavailable || time.Since(start) != manage.ElectionTimeout {
			t.Errorf("after %v the list gives %v", time.Since(start), err)
		}
		time.AfterFunc(3*time.Second, func() { places.Place("v", "b") })
		if all, err := o.Connections(t.Context(), ""); len(all) != 1 {
			t.Errorf("after the election the list is %+v, %v", all, err)
		}
	})
}

func TestAPauseOfTheHubReachesEveryNodeAndIsRecordedOnOne(t *testing.T) {
	_, a, b := twoNodes(t)
	if err := b.As("guest").Pause(t.Context(), manage.Pause{Activities: []string{"production", "insertion"}}); err != nil {
		t.Fatal(err)
	}
	for vhost, node := range map[string]*managetest.Node{"/": a, "v": b} {
		hosts := node.Broker.Summary().Hosts
		if i := slices.IndexFunc(hosts, func(h inspect.HostStatus) bool { return h.Name == vhost }); len(hosts[i].Paused.Names()) != 2 {
			t.Errorf("%s has paused %q", vhost, hosts[i].Paused.Names())
		}
	}
	if onA, onB := actionsOf(a.As("guest")), actionsOf(b.As("guest")); len(onA) != 2 || len(onB) != 0 {
		t.Errorf("node a has recorded %q, and node b %q", onA, onB)
	}
}

// A node of an earlier release asks the others before it has checked anything.
func TestANodeChecksWhatAnotherAsksOfIt(t *testing.T) {
	_, a, _ := twoNodes(t)
	for _, c := range []struct {
		method             peer.Method[peer.Share, json.RawMessage]
		user, vhost, query string
		want               refusal.Code
	}{
		{"hub.connections", "monitor", "v", "", 0},
		{"hub.connections", "client", "v", "", refusal.Forbidden},
		{"hub.connections", "nobody", "v", "", refusal.Forbidden},
		{"hub.connections", "monitor", "/", "", refusal.Unavailable},
		{"hub.users", "client", "v", "", refusal.Forbidden},
		{"hub.overview", "client", "v", "", refusal.Forbidden},
		{"hub.samples", "client", "v", "", refusal.Forbidden},
		{"hub.pause", "monitor", "v", "what=production", refusal.Forbidden},
		{"hub.pause", "guest", "v", "what=production&destination=", refusal.Invalid},
	} {
		share := peer.Share{Warrant: peer.Warrant{User: c.user, Node: "a"}, VHosts: []string{c.vhost}, Params: must(url.ParseQuery(c.query))}
		if _, err := c.method.Call(t.Context(), a.Network(), "b", share); refusal.CodeOf(err) != c.want || c.want == 0 && err != nil {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}
