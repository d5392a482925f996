//go:build interop

package messages

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestTheRESTPageRunsAsWritten(t *testing.T) {
	t.Parallel()
	script := strings.Join(hubtest.Blocks(t, "rest.md", "sh"), "")
	expected := regexp.MustCompile("(?m)^#> (.*)$").FindAllStringSubmatch(script, -1)
	if len(expected) == 0 {
		t.Fatal("the page shows no answers")
	}
	hub := hubtest.Start(t, "")
	// The last example is a stream, which does not end.
	shell := hubtest.Spawn(t, exec.Command("bash", "-euo", "pipefail", "-c", hub.Aim(script)))
	shell.AwaitLog(expected[len(expected)-1][1])
	rest := shell.Log()
	if strings.Contains(rest, `"detail"`) {
		t.Errorf("a request was refused:\n%s", rest)
	}
	for _, each := range expected {
		var found bool
		_, rest, found = strings.Cut(rest, each[1])
		if !found {
			t.Fatalf("%s is missing, or out of order, in:\n%s", each[1], shell.Log())
		}
	}
}
