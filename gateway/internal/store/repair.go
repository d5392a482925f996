package store

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

const repairingDir = ".repairing"

// A Mender makes a journal that has lost records usable, closes it, and says what it did.
type Mender func(journal.Log) (notes []string, err error)

// Damaged reports whether any journal has a fault.
func Damaged(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return len(f.Damage) > 0 })
}

// Repair rebuilds a damaged data folder from its sound records, and moves what it
// held to the folder original. If there is no damage it changes nothing, and
// original is empty.
func Repair(dir string, mend Mender) (findings []Finding, original string, err error) {
	f, lock, err := lockExisting(dir)
	if err != nil {
		return nil, "", err
	}
	defer lock.Close()
	err = f.checkFormat("")
	if member, isMember := errors.AsType[*memberError](err); isMember {
		return nil, "", member.unrepairable()
	} else if err != nil {
		return nil, "", err
	}
	infos, findings, err := f.verify()
	if err != nil || !Damaged(findings) {
		return findings, "", err
	}
	work := folder(f.path(repairingDir))
	findings, err = f.rebuild(work, infos, mend)
	if err != nil {
		return nil, "", errors.Join(fmt.Errorf("nothing was changed: %w", err), os.RemoveAll(string(work)))
	}
	original = f.path("before-repair-" + time.Now().UTC().Format(stampLayout))
	err = f.setAside(folder(original))
	if err == nil {
		err = work.moveTo(f)
	}
	if err != nil {
		return nil, "", fmt.Errorf("move what is left in %s up into %s, %s last, once the old files are in %s: %w", work, f, formatFile, original, err)
	}
	return findings, original, os.RemoveAll(string(work))
}

func (f folder) rebuild(work folder, infos []journalInfo, mend Mender) (findings []Finding, err error) {
	if err := os.RemoveAll(string(work)); err != nil {
		return nil, err
	}
	into, err := Open(string(work), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, into.Close()) }()
	for _, s := range infos {
		finding, err := salvage(s, into, mend)
		if err != nil {
			return nil, fmt.Errorf("virtual host %q: %w", s.vhost, err)
		}
		findings = append(findings, finding)
	}
	users, err := f.readUsers()
	if err == nil {
		err = into.NoteUsers(users)
	}
	return findings, err
}

// salvage copies a journal. Records keep their numbers, by which a large message
// names its chunks, so fillers stand in for the lost ones.
func salvage(s journalInfo, into *Store, mend Mender) (Finding, error) {
	var to *copier
	var filler []byte
	finding, err := s.scan(func(seq uint64, record []byte) (err error) {
		if to == nil {
			filler = journal.Filler(seq)
			to, err = into.copyInto(s.vhost, seq)
		}
		for err == nil && to.next < seq {
			err = to.add(filler)
		}
		if err == nil {
			err = to.add(record)
		}
		return err
	})
	if err != nil || to == nil {
		return finding, err
	}
	if len(finding.Damage) == 0 {
		return finding, to.flush()
	}
	if err := errors.Join(to.add(filler), to.flush()); err != nil {
		return finding, err
	}
	finding.Notes, err = mend(to.log)
	return finding, err
}

// setAside moves the format file first, so that no hub opens a folder that is half replaced.
func (f folder) setAside(to folder) error {
	if err := disk.MakeDurably(string(to)); err != nil {
		return err
	}
	for _, name := range []string{formatFile, usersFile, marksDir, journalsDir} {
		if err := os.Rename(f.path(name), to.path(name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		if err := errors.Join(disk.SyncDir(string(to)), disk.SyncDir(string(f))); err != nil {
			return err
		}
	}
	return nil
}
