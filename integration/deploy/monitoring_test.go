//go:build interop

// Package deploy tests the files with which a hub is run and watched: the
// Dockerfile, docker-compose.yml, the dashboard and the alert rules.
package deploy

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A query is PromQL, with the text that shows its labels.
type query struct{ Expr, LegendFormat string }

func dashboardQueries(t *testing.T) (queries, variables []query) {
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	hubtest.Must(t, json.Unmarshal([]byte(hubtest.ReadFile(t, "monitoring", "grafana-dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			variables = append(variables, query{Expr: variable.Query})
		}
	}
	return queries, variables
}

func alertQueries(t *testing.T) (queries []query) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary string }
			}
		}
	}
	hubtest.Must(t, yaml.Unmarshal([]byte(hubtest.ReadFile(t, "monitoring", "prometheus-alerts.yml")), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Expr, rule.Annotations.Summary})
		}
	}
	return queries
}

var (
	metricName = regexp.MustCompile(`\b(sluice|process|go)_\w+`)
	labelName  = regexp.MustCompile(`(\w+)(?:=~?|!~|!=)"|\{\{(\w+)\}\}|\$labels\.(\w+)|by \((\w+)\)`)
)

func TestDashboardAndAlertsNameWhatAHubExports(t *testing.T) {
	cluster := hubtest.StartCluster(t, 3, `
queues: {orders: {steps: [filter: "total > 0"]}}
flows: {figures: {from: "metrics:", to: figures}}`)
	var page string
	hubtest.Eventually(t, "a node that shows the flow and the replicas", func() bool {
		return slices.ContainsFunc(cluster.Nodes, func(node *hubtest.Node) bool {
			page = hubtest.Output(t, exec.Command("curl", "--silent", "--fail", node.URL("/metrics")))
			return strings.Contains(page, "\nsluice_flow_") && strings.Contains(page, "\nsluice_destination_") && strings.Contains(page, "\nsluice_cluster_replica_")
		})
	})

	panels, variables := dashboardQueries(t)
	for _, queries := range [][]query{panels, variables, alertQueries(t)} {
		if len(queries) == 0 {
			t.Fatal("a file has no queries")
		}
		for _, q := range queries {
			if strings.HasPrefix(q.Expr, "up{") {
				continue // Prometheus's own
			}
			names := metricName.FindAllString(q.Expr, -1)
			if len(names) == 0 {
				t.Errorf("%s names no metric", q.Expr)
			}
			for _, name := range names {
				series := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(page)
				if series == "" {
					t.Errorf("the hub exports no %s", name)
				}
				for _, match := range labelName.FindAllStringSubmatch(q.Expr+q.LegendFormat, -1) {
					if label := strings.Join(match[1:], ""); label != "instance" && !strings.Contains(series, label+`="`) {
						t.Errorf("%s has no label %s", name, label)
					}
				}
			}
		}
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	hubtest.Output(t, exec.Command("promtool", "test", "rules", "testdata/alerts.yml"))
}

func TestDashboardQueriesArePromQL(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	queries, _ := dashboardQueries(t)
	for i, q := range queries {
		rules += fmt.Sprintf("  - {record: query_%d, expr: %q}\n", i, strings.ReplaceAll(q.Expr, "$__rate_interval", "1m"))
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	hubtest.WriteFile(t, file, rules)
	hubtest.Output(t, exec.Command("promtool", "check", "rules", file))
}
