package replica

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/sluicemq/sluice/gateway/internal/store"
)

// Verify reads every file of a stopped node's replicas, which are in storeDir, and changes nothing.
// joined says that the node has been part of a working cluster. The finding for what belongs to no virtual host has no name.
func Verify(storeDir string, joined bool) ([]store.Finding, error) {
	known, marksErr := loadMarks(storeDir)
	if ignoreDamage(marksErr) != nil {
		return nil, marksErr
	}
	if marksErr != nil && joined {
		known = memberMarks()
	}
	findings, err := (&inspector{storeDir: storeDir, uncache: true}).all(known)
	var shown []store.Finding
	for _, f := range findings {
		s := store.Finding{Host: f.mark.VHost, Records: f.records, Damage: f.damage}
		if f.stream == metaGroup && marksErr != nil && !errors.Is(marksErr, fs.ErrNotExist) {
			s.Damage = append(s.Damage, filepath.Join(storeDir, marksFile)+" is damaged, so a loss at the end of a log would not show")
		}
		switch {
		case f.lost != lostNothing:
		case f.doubt != "" && known.Stopped:
			s.Damage = append(s.Damage, f.doubt)
		case f.doubt != "":
			s.Notes = append(s.Notes, f.doubt+", as a crash can leave it")
		case f.partial:
			s.Notes = append(s.Notes, "it is being copied from another node, and is not complete yet")
		case f.unsynced:
			s.Notes = append(s.Notes, "later records are half written or damaged; the next start writes them again from Raft's log")
		}
		shown = append(shown, s)
	}
	return shown, err
}
