// Package deploy tests the files with which a hub is run and watched: the
// Dockerfile, docker-compose.yml, the dashboard and the alert rules.
package deploy

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A query is PromQL, with the text that shows its labels.
type query struct{ Expr, LegendFormat string }

func dashboardQueries(t *testing.T) (queries, variables []query) {
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	check(t, json.Unmarshal([]byte(hubtest.ReadFile(t, "packaging", "monitoring", "grafana-dashboard.json")), &dashboard))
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
	check(t, yaml.Unmarshal([]byte(hubtest.ReadFile(t, "packaging", "monitoring", "prometheus-alerts.yml")), &file))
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
	hub := hubtest.Start(t, `
queues: {orders: {steps: [filter: "total > 0"]}}
flows: {figures: {from: "metrics:", to: figures}}`)
	response, err := http.Get(hub.URL("/metrics"))
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	check(t, err)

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
				series := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(string(page))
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
