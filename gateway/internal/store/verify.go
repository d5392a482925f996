package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/segment"
)

// A Finding is the state of one virtual host's journal.
type Finding struct {
	Host string
	// Records counts those that are needed and sound.
	Records uint64
	// Damage has a sentence for each fault.
	Damage []string
	// Notes say what a repair made of the rest.
	Notes []string
}

// Verify checks every record of a data folder that no hub has open. It changes nothing. The
// folder of a member of a cluster is left to replicas, which is given what Member.Replicas and Member.Joined return.
func Verify(dir string, replicas func(dir string, joined bool) ([]Finding, error)) ([]Finding, error) {
	f, lock, err := lockExisting(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	err = f.checkFormat("")
	if _, isMember := errors.AsType[*memberError](err); isMember {
		joined, err := disk.Exists(f.path(joinedFile))
		if err != nil {
			return nil, err
		}
		return replicas(f.path(clusterDir), joined)
	} else if err != nil {
		return nil, err
	}
	_, findings, err := f.verify()
	return findings, err
}

func lockExisting(dir string) (folder, *flock.Flock, error) {
	f := folder(dir)
	if found, err := disk.Exists(f.path(formatFile)); err != nil {
		return "", nil, err
	} else if !found {
		return "", nil, fmt.Errorf("%s is not a Sluice data folder: it has no %s", f, formatFile)
	}
	lock := flock.New(f.path(lockFile), flock.SetFlag(os.O_RDONLY))
	if held, err := lock.TryLock(); err == nil && !held {
		return "", nil, fmt.Errorf("the data folder %s is in use by another Sluice process; stop that one first", f)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, fmt.Errorf("cannot lock the data folder %s: %w", f, err)
	}
	return f, lock, nil
}

// A journalInfo is what is known of a journal before its records are read.
type journalInfo struct {
	dir, vhost string
	want       position // zero if there is no usable mark
	damage     []string
}

func (f folder) verify() (infos []journalInfo, findings []Finding, err error) {
	journals, err := disk.List(f.path(journalsDir))
	marks, marksErr := disk.List(f.path(marksDir))
	err = errors.Join(err, marksErr)
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(journals, marks...)))) {
		s, made, err := f.journalInfo(name)
		if err != nil {
			return nil, nil, err
		}
		if !made {
			continue
		}
		finding, err := s.scan(func(uint64, []byte) error { return nil })
		if err != nil {
			return nil, nil, err
		}
		infos, findings = append(infos, s), append(findings, finding)
	}
	return infos, findings, nil
}

// journalInfo reads a journal's name and mark. made is false if its creation was cut short.
func (f folder) journalInfo(name string) (s journalInfo, made bool, err error) {
	vhost, named, err := f.namedHost(name)
	if err != nil {
		return s, false, err
	}
	s = journalInfo{dir: f.journal(name), vhost: vhost}
	m, err := loadMark(f.mark(name), slog.New(slog.DiscardHandler))
	_, unreadable := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil && JournalName(m.vhost) != name:
		return s, false, m.stray(f)
	case err == nil:
		s.vhost, s.want = m.vhost, m.position()
		if !named {
			s.damage = append(s.damage, filepath.Join(s.dir, nameFile)+", which names the virtual host, is missing or damaged")
		}
		return s, true, nil
	case errors.Is(err, fs.ErrNotExist):
		if empty, err := segment.Empty(s.dir); empty || err != nil {
			return s, false, err
		}
	case unreadable:
		return s, false, err
	default:
		s.damage = append(s.damage, f.mark(name)+" is damaged, so a loss at either end of the journal would not show")
	}
	if !named {
		return s, false, f.unknownJournal(name)
	}
	return s, true, nil
}

// scan visits, in order, the sound records from the floor on.
func (s journalInfo) scan(each func(seq uint64, record []byte) error) (Finding, error) {
	finding := Finding{Host: s.vhost, Damage: slices.Clone(s.damage)}
	gaps, err := segment.Scan(s.dir, s.want.known(), func(seq uint64, record []byte) error {
		finding.Records++
		return each(seq, record)
	})
	for _, gap := range gaps {
		what, where := fmt.Sprintf("records %d to %d are", gap.First, gap.Last), "at the end"
		if gap.First == gap.Last {
			what = fmt.Sprintf("record %d is", gap.First)
		}
		if !gap.Before.IsZero() {
			where = "written before " + gap.Before.UTC().Format("2006-01-02T15:04:05.000Z")
		}
		finding.Damage = append(finding.Damage, what+" damaged or missing, "+where)
	}
	return finding, err
}
