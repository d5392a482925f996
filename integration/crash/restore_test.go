//go:build interop

package crash

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/faultdisk"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestAFinishedRestoreOrRepairOutlastsAPowerCut(t *testing.T) {
	if !hubtest.InOwnNamespaces(t) {
		return
	}
	hub := hubtest.New(t, "")
	disk, random := faultdisk.Mount(t, hub.DataDir(), faultdisk.ByFolder), rand.New(rand.NewPCG(*seed, 0))
	cutAndExpect := func(bodies ...string) {
		t.Helper()
		disk.CutPower(0, random)
		hub.Start()
		hubtest.Contains(t, hub.CLI("browse", "orders"), bodies...)
		hub.Stop()
	}
	hub.Start()
	hub.CLI("send", "orders", "first")
	hub.CLI("send", "orders", strings.Repeat("x", 30_000))
	hub.CLI("send", "orders", "last")
	hub.CLI("backup", "hub.backup")
	hub.Stop()

	disk.Wipe()
	hub.CLI("restore", "hub.backup", "--data", hub.DataDir())
	cutAndExpect("first", "xxx", "last")

	for _, f := range disk.Files() {
		if strings.HasSuffix(f.Path, ".log") {
			disk.FlipBit(f.Path, 8*(f.Size/2))
		}
	}
	hubtest.Contains(t, hub.CLI("repair", "--data", hub.DataDir()), "before-repair")
	cutAndExpect("first", "last")
}
