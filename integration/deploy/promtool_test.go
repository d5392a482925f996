//go:build interop

package deploy

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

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
