//go:build interop

package messages

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestTheRESTPageRunsAsWritten(t *testing.T) {
	t.Parallel()
	const address = "127.0.0.1:8989"
	page, err := os.ReadFile(filepath.Join(hubtest.Root(t), "docs", "rest.md"))
	if err != nil {
		t.Fatal(err)
	}
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script += string(block[1])
	}
	expected := regexp.MustCompile("(?m)^#> (.*)$").FindAllStringSubmatch(script, -1)
	if len(expected) == 0 || !strings.Contains(script, address) {
		t.Fatal("the page has no examples for " + address)
	}
	hub := hubtest.Start(t, "")
	// The last example is a stream, which does not end.
	shell := hubtest.Spawn(t, exec.Command("bash", "-euo", "pipefail", "-c", strings.ReplaceAll(script, address, hub.Addr("http"))))
	shell.AwaitLog(expected[len(expected)-1][1])
	rest := shell.Log()
	if strings.Contains(rest, `"detail"`) {
		t.Errorf("a request was refused:\n%s", rest)
	}
	for _, each := range expected {
		var found bool
		if _, rest, found = strings.Cut(rest, each[1]); !found {
			t.Fatalf("%s is missing, or out of order, in:\n%s", each[1], shell.Log())
		}
	}
}
