package encryption

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func queuesUnder(key string) string {
	return users + "queues: {vault: {encrypt: " + key + "}}\n"
}

// fill leaves copies in clear and under the old key, of waiting and of consumed messages, among others that stay.
func fill(t *testing.T, hub *hubtest.Hub, configure func(string)) {
	for _, key := range []string{"old", "new"} {
		hub.CLI("send", "other", "stays")
		hub.CLI("send", "vault", marker)
		hub.CLI("send", "vault", marker)
		hub.Receive("vault")
		configure(keys(true) + queuesUnder(key))
	}
	if len(files(t, hub, isInClear)) == 0 || len(files(t, hub, isUnderOldKey)) == 0 {
		t.Fatal("nothing is there to erase")
	}
}

func TestReencryptingErasesOlderCopies(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, keys(true)+queuesUnder("off"))
	fill(t, hub, func(config string) { hub.Reload(config) })
	hubtest.Contains(t, hub.CLI("key", "reencrypt"), "2 messages")
	wantNoneStored(t, hub, isInClear)
	wantNoneStored(t, hub, isUnderOldKey)

	hub.Kill()
	hub.Configure(keys(false) + queuesUnder("new"))
	hub.Start()
	hubtest.Contains(t, hub.Receive("vault")+hub.Receive("other"), marker, "stays")
}

func TestReencryptingErasesOlderCopiesOnEveryNode(t *testing.T) {
	t.Parallel()
	const gone = "vhosts: {gone: {queues: {q: {encrypt: old}}}}\n"
	cluster := hubtest.StartCluster(t, 3, keys(true)+queuesUnder("off")+gone)
	hub := cluster.Nodes[0].Hub
	configure := func(config string) {
		cluster.Configure(config)
		for _, node := range cluster.Running() {
			node.CLI("reload")
		}
	}
	fill(t, hub, func(config string) { configure(config + gone) })
	hub.CLI("key", "reencrypt")
	for _, node := range cluster.Nodes {
		wantNoneStored(t, node.Hub, isInClear)
		wantNoneStored(t, node.Hub, isUnderOldKey)
	}

	hub.CLI("send", "--vhost", "gone", "q", "kept")
	configure(keys(true) + queuesUnder("new"))
	cluster.Configure(keys(false) + queuesUnder("new"))
	for _, node := range cluster.Nodes {
		hubtest.Eventually(t, "the reload is refused for the key", func() bool {
			result := hubtest.Run(t, node.Command("reload"))
			if result.Code == 0 {
				t.Fatalf("node %s has let the key go", node.Name)
			}
			return strings.Contains(result.Stderr, `needed by 1 message in the virtual host "gone"`)
		})
	}

	absent := cluster.Nodes[2]
	absent.Stop()
	hubtest.Eventually(t, "the absent node is named", func() bool {
		return strings.Contains(hubtest.Run(t, hub.Command("key", "reencrypt")).Stderr, "may still have old records: "+absent.Name)
	})
	hubtest.Contains(t, hub.Receive("vault")+hub.Receive("other"), marker, "stays")
}

func stateOfOld(t *testing.T, hub *hubtest.Hub) string {
	t.Helper()
	for line := range strings.Lines(hub.CLI("key", "list")) {
		if fields := strings.Fields(line); fields[0] == "old" {
			return strings.Join(fields[3:], " ")
		}
	}
	return "not listed"
}

func TestAKeyIsNeededByWhateverNamesOrUsesIt(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, keys(true)+users)
	want := func(state string) {
		t.Helper()
		if got := stateOfOld(t, hub); got != state {
			t.Errorf("the key is %q, want %q", got, state)
		}
	}
	refused := func(config, why string) {
		t.Helper()
		hubtest.Contains(t, hub.Reload(keys(false)+users+config), "reload refused", why)
	}
	want("idle -")
	const elsewhere = "vhosts: {b: {queues: {q: {encrypt: old}}}}"
	for config, state := range map[string]string{
		`queues: {"a.*": {encrypt: old}}`:    "current /queue/a.*",
		`topics: {"a.*": {encrypt: old}}`:    "current /topic/a.*",
		"community: {inbox: {encrypt: old}}": "current community.inbox",
		"defaults: {encrypt: old}":           "defaults",
		elsewhere:                            "needed vhost:b",
	} {
		hub.Reload(keys(true) + users + config)
		hubtest.Contains(t, stateOfOld(t, hub), state)
		refused(config, "one of encryption_keys: new")
	}

	hub.Reload(keys(true) + users + elsewhere)
	hub.CLI("send", "--vhost", "b", "q", marker)
	hub.Reload(keys(true) + users)
	want("needed vhost:b")
	refused("", "name that virtual host again")
	hub.Configure(keys(false) + users)
	hub.Restart()
	want("missing vhost:b")
	hub.Reload(keys(true) + users + "vhosts: {b: }")
	hub.CLI("key", "reencrypt", "--vhost", "b", "--key", "new")
	hub.Reload(keys(true) + users)
	want("idle -")

	hub.CLI("queue", "create", "made", "encrypt=old")
	want("current /queue/made")
	refused("", "one of encryption_keys: new")
	hub.CLI("queue", "delete", "made")

	const community = "community: {members: {guest: }}"
	hub.Reload(keys(true) + users + community)
	hub.CLI("community", "create", "news", "--settings", "{encrypt: old}")
	want("current /topic/sluice.channel.news")
	refused(community, `needed by 1 channel, such as \"news\"`)
	renamed := strings.Replace(keys(true), "old:", "older:", 1)
	hubtest.Contains(t, hub.Reload(renamed+users+community), "keep it under that name")
	hub.Configure(keys(false) + users + community)
	hub.Restart()
	want("missing /topic/sluice.channel.news")
	hubtest.Contains(t, hub.Log(), "posts are refused in 1 channel")
	hubtest.Contains(t, hubtest.Run(t, hub.Command("health")).Stdout, "posts are refused in 1 channel")
}
