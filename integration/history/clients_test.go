//go:build interop

package history

import (
	"os/exec"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestStockClientsReadFromOffsetsAndPull(t *testing.T) {
	hub := hubtest.Start(t, `topics: {"prices*": {retain: {for: 1h}}, reports: {retain: {for: 1h, mode: pull}}}`)
	hubtest.Contains(t, hubtest.Output(t, exec.Command("/usr/bin/python3", "clients.py", hub.Addr("amqp"), hub.Addr("stomp"))), "done")

	// Both subscribers left one unpulled, which a reload to push mode hands over.
	hub.Reload(`topics: {reports: {retain: {for: 1h}}}`)
	for _, queue := range []string{"inbox", "/subscription/daily"} {
		hubtest.Contains(t, hub.CLI("receive", queue, "--count", "1"), "r3")
	}
}
