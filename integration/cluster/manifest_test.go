package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A manifest is the objects of configs/kubernetes.yaml, by KIND/NAME.
type manifest struct {
	t       *testing.T
	objects map[string]string
}

func readManifest(t *testing.T) manifest {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(hubtest.Root(t), "configs", "kubernetes.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	m := manifest{t, map[string]string{}}
	for object := range strings.SplitSeq(string(text), "\n---\n") {
		m.objects[valueAt[string](t, object, "kind")+"/"+valueAt[string](t, object, "metadata.name")] = object
	}
	return m
}

func valueAt[T any](t *testing.T, document, path string) (value T) {
	t.Helper()
	query, err := yaml.PathString("$." + path)
	if err == nil {
		err = query.Read(strings.NewReader(document), &value)
	}
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return value
}

const container = "spec.template.spec.containers[0]."

func (m manifest) hubConfig() string {
	return valueAt[map[string]string](m.t, m.objects["ConfigMap/sluice"], "data")["sluice.yaml"]
}

// environment is what Kubernetes gives that pod. A secret's value is made of its key.
func (m manifest) environment(pod string) (env []string) {
	type variable struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
			SecretKeyRef struct{ Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	for _, v := range valueAt[[]variable](m.t, m.objects["StatefulSet/sluice"], container+"env") {
		if v.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			v.Value = pod
		} else if key := v.ValueFrom.SecretKeyRef.Key; key != "" {
			v.Value = strings.Repeat(key, 4)
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}

func TestStatefulSetCanStartAndKeepsAMajority(t *testing.T) {
	m := readManifest(t)
	labels := fmt.Sprint(valueAt[map[string]string](t, m.objects["StatefulSet/sluice"], "spec.template.metadata.labels"))
	for _, rule := range [][3]string{
		{"StatefulSet/sluice", "spec.podManagementPolicy", "Parallel"},
		{"StatefulSet/sluice", "spec.serviceName", "sluice-peers"},
		{"StatefulSet/sluice", "spec.selector.matchLabels", labels},
		{"StatefulSet/sluice", container + "readinessProbe.httpGet.path", "/readyz"},
		{"StatefulSet/sluice", container + "livenessProbe.httpGet.path", "/healthz"},
		{"Service/sluice-peers", "spec.clusterIP", "None"},
		{"Service/sluice-peers", "spec.publishNotReadyAddresses", "true"},
		{"Service/sluice-peers", "spec.selector", labels},
		{"Service/sluice", "spec.selector", labels},
		{"PodDisruptionBudget/sluice", "spec.maxUnavailable", "1"},
		{"PodDisruptionBudget/sluice", "spec.selector.matchLabels", labels},
	} {
		if got := fmt.Sprint(valueAt[any](t, m.objects[rule[0]], rule[1])); got != rule[2] {
			t.Errorf("%s has %s: %s, want %s", rule[0], rule[1], got, rule[2])
		}
	}
	if strings.Contains(m.objects["Service/sluice"], "publishNotReadyAddresses") {
		t.Error("the clients' service leads to nodes that are not ready")
	}

	var pods []string
	for i := range valueAt[int](t, m.objects["StatefulSet/sluice"], "spec.replicas") {
		pods = append(pods, fmt.Sprintf("sluice-%d.sluice-peers:6222", i))
	}
	if peers := valueAt[[]string](t, m.hubConfig(), "cluster.peers"); !slices.Equal(peers, pods) {
		t.Errorf("the peers are %v, and the pods %v", peers, pods)
	}

	hub := hubtest.New(t, "")
	hub.Env = m.environment("sluice-0")
	hubtest.WriteFile(t, hub.ConfigFile(), m.hubConfig())
	hub.CLI("check", hub.ConfigFile())
}
