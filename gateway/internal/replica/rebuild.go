package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

const (
	// minRoom is the free space without which storage is not started.
	minRoom = 2 << 20
	// readWholeUpTo is the size up to which the replicas are read whole even after a stop in good order.
	readWholeUpTo = 64 << 20
)

// ErrFull is why storage cannot start on a volume that has no room.
var ErrFull = errors.New("the data folder's volume is full")

func (r *Replica) checkRoom() error {
	free, err := r.Free()
	if err == nil && free < minRoom {
		return ErrFull
	}
	return err
}

// Probe returns nil if the disk takes a write now. It deletes what was set aside, if that is in the way.
func (r *Replica) Probe() error {
	r.cleanSetAside()
	if err := r.checkRoom(); err != nil {
		return err
	}
	if err := disk.MakeDurably(r.Replicas()); err != nil {
		return err
	}
	path := filepath.Join(r.Replicas(), ".probe")
	defer func() { _ = os.Remove(path) }() // the next probe overwrites it
	return disk.WriteSynced(path, os.O_CREATE|os.O_TRUNC, make([]byte, 4096))
}

// cleanSetAside deletes what was set aside once it is too much or too old, or its replica has gone to another node.
// That may be all there is of some records, until the new copies are whole.
func (r *Replica) cleanSetAside() {
	kept := r.health.allMarks()
	if len(kept) == 0 || slices.ContainsFunc(r.health.streams(), func(stream string) bool { return r.health.conditionOf(stream) != "" }) {
		return
	}
	gone := func(stream string) bool {
		_, held := kept[stream]
		return !held
	}
	if err := errors.Join(r.DropSetAside(gone), r.TrimSetAside(time.Now())); err != nil {
		r.log.Debug("cannot delete files that were set aside", "error", err)
	}
}

// An Inspection is the state of the files while storage is stopped.
type Inspection struct {
	// Damage is nil if there is none.
	Damage *DamageError
	// Doubt says why a Raft log may have lost its last entries, or is empty.
	Doubt string

	findings  []finding
	lostMarks bool
}

// Doubts reports whether Doubt concerns the Raft log of that name.
func (v Inspection) Doubts(name string) bool {
	return v.lostMarks || slices.ContainsFunc(v.findings, func(f finding) bool { return f.stream == name && f.doubt != "" })
}

// A Need is a replica that another node must have before this one gives up its own.
type Need struct {
	Name string
	// Upto is what that node's Raft log must cover.
	Upto Position
}

// losses returns the findings for what has to be replaced. Without the meta group that is everything:
// a server that learns the cluster's history anew may delete a replica on the way.
func (v Inspection) losses() (lost []finding) {
	everything := slices.ContainsFunc(v.findings, func(f finding) bool { return f.stream == metaGroup && f.lost != lostNothing })
	for _, f := range v.findings {
		if everything {
			f.lost = lostLog
		}
		if f.lost != lostNothing {
			lost = append(lost, f)
		}
	}
	return lost
}

// Needs returns what must be copied from other nodes, and whether this node will have forgotten entries that it has acknowledged.
func (v Inspection) Needs() (needs []Need, forgets bool) {
	for _, f := range v.losses() {
		if f.lost > lostSettings {
			needs = append(needs, Need{f.stream, Position{f.mark.End.Term, f.mark.Commit}})
		}
		forgets = forgets || f.lost == lostLog
	}
	return needs, forgets
}

// Everything returns an inspection by which all replicas are replaced, whatever their state.
func (v Inspection) Everything() Inspection {
	v.findings = slices.Clone(v.findings)
	for i := range v.findings {
		v.findings[i].lost = lostLog
	}
	return v
}

// Inspect reads the files, which storage must not have open. After a stop in good order it leaves the middle of
// large replicas for later. After any other JetStream reads them all too, and would cut them at any damage.
func (r *Replica) Inspect(ctx context.Context) (v Inspection, err error) {
	known, endsOnly := marks{Of: r.health.allMarks()}, false
	if len(known.Of) == 0 {
		known, err = loadMarks(r.Replicas())
		if ignoreDamage(err) != nil {
			return v, err
		} else if err != nil && r.Joined() {
			v.Doubt, v.lostMarks = filepath.Join(r.Replicas(), marksFile)+" is missing or damaged", true
			known = memberMarks()
		}
		endsOnly = known.Stopped && r.Size() > readWholeUpTo
	}
	if !known.Stopped {
		if err := r.syncLogs(); err != nil {
			return v, err
		}
	}
	in := inspector{storeDir: r.Replicas(), endsOnly: endsOnly, pause: func(int) error { return ctx.Err() }}
	v.findings, err = in.all(known)
	if err == nil && endsOnly && damageOf(v.findings...) != nil {
		in.endsOnly = false // others will ask what is sound here
		v.findings, err = in.all(known)
	}
	if err != nil {
		return v, err
	}
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range v.findings {
		f := &v.findings[i]
		f.include(h.found[f.stream])
		h.marks[f.stream], h.checked[f.stream] = f.mark, !in.endsOnly && !f.partial
		delete(h.found, f.stream)
		if f.lost != lostNothing {
			h.found[f.stream] = *f
		}
		v.Doubt = cmp.Or(v.Doubt, f.doubt)
	}
	v.Damage = damageOf(v.findings...)
	return v, nil
}

// include adds damage that was found earlier. The snapshot that JetStream takes when it stops
// passes off a loss of the oldest records as a purge, and then the log has to go too.
func (f *finding) include(earlier finding) {
	if earlier.lostStart != 0 && f.floor > earlier.lostStart {
		earlier.certain = lostLog
	}
	f.certain = max(f.certain, earlier.certain)
	if f.certain > f.lost {
		f.lost, f.damage = f.certain, earlier.damage
	}
}

// syncLogs makes sure that what is read of Raft's logs is what the disk has. The last write of a killed
// process may not be synced yet, and one whose sync has failed may stay in the page cache and never be.
func (r *Replica) syncLogs() error {
	groups, err := disk.List(groupsDir(r.Replicas()))
	for _, group := range groups {
		paths, listErr := groupFiles(r.Replicas(), group).blocks()
		err = errors.Join(err, listErr)
		for _, path := range paths[max(len(paths)-2, 0):] {
			file, openErr := os.OpenFile(path, os.O_RDWR, 0)
			if openErr != nil {
				err = errors.Join(err, ignoreDamage(openErr))
				continue
			}
			err = errors.Join(err, file.Sync())
			disk.Uncache(file)
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// Replace sets aside what an inspection has found lost, so that the next Start copies it from the other nodes.
// Call it only once they are known to meet its Needs. It returns the folder that has the old files.
func (r *Replica) Replace(v Inspection) (string, error) {
	paths, next, everything := map[string][]string{}, r.health.allMarks(), false
	for _, f := range v.losses() {
		m := f.mark
		stream, group := streamFiles(r.Replicas(), f.stream), groupFiles(r.Replicas(), m.Group)
		if f.lost == lostSettings {
			paths[f.stream] = []string{stream.path(server.JetStreamMetaFile), stream.path(server.JetStreamMetaFileSum)}
			continue
		}
		paths[f.stream], m.Last, m.Rebuilding = []string{stream.dir}, 0, true
		if f.lost == lostLog && m.Group != "" {
			// A sound vote stays, so that the node casts no second one in the same term.
			names, err := disk.List(group.dir)
			if err != nil {
				return "", err
			}
			for _, name := range names {
				if name != voteFile || f.lostVote {
					paths[f.stream] = append(paths[f.stream], group.path(name))
				}
			}
			m.End, m.Commit = Position{}, 0
			if f.lostVote {
				m.Vote = vote{}
			}
		}
		next[f.stream], everything = m, everything || f.stream == metaGroup
	}
	// The marks follow the files, so that after a crash in between the loss is found again.
	dir, err := r.SetAside(paths, time.Now())
	if err == nil && everything {
		err = r.dropUnknownLogs(next)
	}
	if err == nil {
		err = r.NoteExisting(r.Groups()...)
	}
	if err == nil {
		err = marks{Of: next}.save(r.Replicas())
	}
	if err != nil {
		return "", fmt.Errorf("set damaged files aside: %w", err)
	}
	r.health.mu.Lock()
	defer r.health.mu.Unlock()
	r.health.marks = next
	clear(r.health.found)
	return dir, nil
}

// dropUnknownLogs deletes the Raft logs whose streams cannot be told.
func (r *Replica) dropUnknownLogs(known map[string]mark) error {
	groups, err := disk.List(groupsDir(r.Replicas()))
	for _, m := range known {
		groups = slices.DeleteFunc(groups, func(group string) bool { return group == m.Group })
	}
	for _, group := range groups {
		err = errors.Join(err, os.RemoveAll(groupFiles(r.Replicas(), group).dir))
	}
	return err
}
