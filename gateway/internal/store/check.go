package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/gateway/internal/disk"
	"github.com/sluicemq/sluice/gateway/internal/segment"
)

// check finds the journals, and holds each against its mark.
func (s *Store) check() error {
	marked, err := disk.List(s.folder.path(marksDir))
	if err != nil {
		return err
	}
	found, err := disk.List(s.folder.path(journalsDir))
	if err != nil {
		return err
	}
	for _, name := range marked {
		m, err := loadMark(s.folder.mark(name), s.log)
		switch {
		case err != nil:
			return err
		case JournalName(m.vhost) != name:
			return m.stray(s.folder)
		case !slices.Contains(found, name):
			return fmt.Errorf("the journal of virtual host %q has vanished: %s is missing, and %d records were confirmed; put it back or restore the data folder from a backup, or delete %s to start this virtual host empty",
				m.vhost, s.folder.journal(name), m.confirmed.Load(), m.path)
		}
		// A hub may have died between writing a floor and syncing it. Files are about to be deleted on its word.
		if err := m.write(m.position()); err != nil {
			s.log.Warn("cannot note the last confirmed record", "vhost", m.vhost, "error", err) // a full volume needs them deleted
		}
		s.add(m)
	}
	for _, name := range found {
		if !slices.Contains(marked, name) {
			if err := s.acceptUnmarked(name); err != nil {
				return err
			}
		}
	}
	for _, vhost := range s.Hosts() {
		log, err := s.Log(vhost)
		if err != nil {
			return err
		}
		if err := log.Close(); err != nil {
			return err
		}
	}
	return nil
}

// acceptUnmarked takes a journal as it is: its creation was cut short, or an operator has accepted a loss.
func (s *Store) acceptUnmarked(name string) error {
	dir := s.folder.journal(name)
	if empty, err := segment.Empty(dir); empty || err != nil {
		return err
	}
	vhost, named, err := s.folder.namedHost(name)
	if err != nil {
		return err
	}
	if !named {
		return s.folder.unknownJournal(name)
	}
	var at position
	log, err := segment.Open(dir, segment.Known{}, s.roomy, s.log)
	if err == nil {
		at.floor, at.confirmed, err = log.Bounds()
		err = errors.Join(err, log.Close())
	}
	if err != nil {
		return (&host{name: vhost, dir: dir, mark: &mark{path: s.folder.mark(name)}}).explain("open", err)
	}
	_, err = s.adopt(vhost, at)
	return err
}

// namedHost reads whose a journal is. Its name, which is a hash of that, shows any damage.
func (f folder) namedHost(name string) (vhost string, sound bool, err error) {
	text, err := os.ReadFile(filepath.Join(f.journal(name), nameFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", false, err
	}
	vhost, err = strconv.Unquote(strings.TrimSpace(string(text)))
	return vhost, err == nil && JournalName(vhost) == name, nil
}

func (f folder) unknownJournal(name string) error {
	return fmt.Errorf("%s is not the journal of any known virtual host; write the name of its virtual host, in double quotes, into %s, or move it out of the data folder",
		f.journal(name), filepath.Join(f.journal(name), nameFile))
}
