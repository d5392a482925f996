//go:build interop

package crash

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/faultdisk"
	"github.com/sluicemq/sluice/integration/hubtest"
)

var (
	cuts    = flag.Int("cuts", 20, "how often to cut the power under load")
	program = flag.String("binary", "", "cut the power of this `program` in place of the checkout's")
)

func TestPowerCutsLoseNothingAndRepeatNothing(t *testing.T) {
	if !hubtest.InOwnNamespaces(t) {
		return
	}
	hub := hubtest.New(t, config)
	hub.Binary = *program
	if *program == "" {
		hub.Binary = hubtest.SmallHub(t)
	}
	disk, chance, lost := faultdisk.Mount(t, hub.DataDir(), faultdisk.ByFolder), rand.New(rand.NewPCG(*seed, 1)), 0
	s := newScene(t, hub)
	s.crash = func() {
		disk.Set(faultdisk.Stalled)
		hub.Kill()
		lost += disk.CutPower(faultdisk.Odds(s.random), chance)
	}
	for cut := range *cuts {
		// Each of these leaves data that the hub can read and the disk does not have. The cut shows whether it relied on any.
		switch s.random.IntN(6) {
		case 0:
			s.loadUntil(t, func() { hub.Kill() })
		case 1:
			s.loadUntil(t, func() { s.failSyncs(t, disk) })
		case 2:
			s.loadUntil(t, func() {
				disk.Set(faultdisk.Full)
				s.dropFiles(t, 100*time.Millisecond)
				hub.Kill()
			})
		}
		disk.Set(faultdisk.Sound)
		if !hub.Running() {
			hub.Launch()
		}
		hub.Await("the hub to be ready", hub.Ready)
		s.crashUnderLoad(t, cut)
	}
	s.audit(t)
	if *program == "" {
		s.wantCheckpoints(t, *cuts)
	}
	t.Logf("%d cuts lost %d unsynced sectors and names; the disk refused or held up %d requests", *cuts, lost, disk.Refusals())
}

// failSyncs kills the hub after the first failure half of the time. Otherwise the hub drops its clients, and recovers in place.
func (s *scene) failSyncs(t *testing.T, disk *faultdisk.Disk) {
	before := disk.Refusals()
	disk.Set(faultdisk.FailingSyncs)
	s.deleted.drop(t) // the clients may all be idle
	s.hub.Await("a sync to fail", func() bool { return disk.Refusals() > before })
	if s.random.IntN(2) == 0 {
		s.hub.Kill()
	}
}

func TestPowerCutsExposeABuildThatDoesNotSync(t *testing.T) {
	broken := hubtest.BrokenBinary(t, "gateway/internal/segment/log.go", "err = disk.SyncData(l.file)", "")
	const name = "TestPowerCutsLoseNothingAndRepeatNothing"
	result := hubtest.Run(t, hubtest.TestCommand(t, name, "-binary", broken))
	if hubtest.Skipped(result.Stdout, name) {
		t.Skip(result.Stdout)
	}
	// The hub itself notices the loss, unless its note of the last confirmed record was lost too.
	if result.Code == 0 || !regexp.MustCompile(`broken promise|were confirmed|is damaged`).MatchString(result.Stdout) {
		t.Errorf("the test exited %d, and saw no loss:\n%s%s", result.Code, result.Stdout, result.Stderr)
	}
}
