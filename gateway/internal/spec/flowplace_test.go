package spec

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

const clusterSection = "\ncluster:\n  node: a\n  listen: 127.0.0.1:6221\n  peers: [127.0.0.1:6221, 127.0.0.1:6222, 127.0.0.1:6223]\n  secret: sixteen-bytes-ok\n"

func TestAClusterWantsToKnowWhereAFlowsFolderIs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "sluice.yaml")
	for flows, want := range map[string]string{
		`in: {from: "file:in", to: /queue/q}`:                                                          "whichever node serves",
		`out: {from: /queue/q, to: "file:out"}`:                                                        "whichever node serves",
		`out: {from: /queue/q, to: {url: "download:copies", hosts: [a], destination: r}}`:              "whichever node serves",
		`in: {from: "file:in", to: /queue/q, node: a, shared: true}`:                                   "not both",
		`in: {from: "file:in", to: /queue/q, node: a}, out: {from: /queue/q, to: "file:out", node: b}`: "different virtual hosts",
		`in: {from: "file:in", to: /queue/q, node: b}, out: {from: /queue/q, to: "file:out", node: b}`: "",
		`in: {from: "file:in", to: /queue/q, shared: true}`:                                            "",
		`out: {from: /queue/q, to: "https://example.org/hook"}`:                                        "",
	} {
		text := "flows: {" + flows + "}"
		if _, err := Parse(file, []byte(text), Options{}); err != nil {
			t.Errorf("a single node refuses %s: %v", flows, err)
		}
		_, err := Parse(file, []byte(text+clusterSection), Options{})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives the error %v, want %q", flows, err, want)
		}
	}
}

func TestNodesCompareOnlyWhatShouldBeTheSame(t *testing.T) {
	digests := func(text string) map[string]string {
		c, err := Parse("sluice.yaml", []byte(text+clusterSection), Options{})
		if err != nil {
			t.Fatal(err)
		}
		return c.Digests
	}
	base := digests("queues: {a: {max_messages: 1}, b: {}}")
	if same := digests("data: elsewhere\nlog: {level: debug}\nqueues:\n  b: {} # a comment\n  a:\n    max_messages: 1"); !maps.Equal(base, same) {
		t.Errorf("%v and %v differ", base, same)
	}
	if other := digests("queues: {a: {max_messages: 2}, b: {}}"); other["queues"] == base["queues"] {
		t.Error("another limit gives the same digest")
	}
}
