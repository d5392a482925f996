package store

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// start runs a new engine and holds what it recovered against the marks.
// afterFailure says that a write has failed earlier in this process.
func (s *Store) start(afterFailure bool) error {
	if !afterFailure {
		if err := s.loadMarks(); err != nil {
			return err
		}
	}
	streams, err := list(s.folder.streams())
	if err != nil {
		return err
	}
	marked := map[string]*host{}
	for _, name := range slices.Sorted(maps.Keys(s.hosts)) {
		h := s.hosts[name]
		if !slices.Contains(streams, h.stream) {
			return fmt.Errorf("the journal of virtual host %q has vanished: %s is missing, and %d records were confirmed; put it back or restore the data folder from a backup, or delete %s to start this virtual host empty",
				h.name, s.folder.stream(h.stream), h.mark.confirmed.Load(), h.mark.path)
		}
		marked[h.stream] = h
	}
	for _, stream := range streams {
		if err := s.prepare(stream, marked[stream], afterFailure); err != nil {
			return fmt.Errorf("prepare %s for recovery: %w", s.folder.stream(stream), err)
		}
	}
	e, err := startEngine(s.folder, s.log)
	if err != nil {
		return err
	}
	for _, stream := range streams {
		err = errors.Join(err, s.check(e, stream, marked[stream]))
	}
	if err == nil {
		err = s.settleRescued()
	}
	if err != nil {
		e.stop()
		return err
	}
	s.engine = e
	return nil
}

func (s *Store) loadMarks() error {
	streams, err := list(s.folder.path(marksDir))
	if err != nil {
		return err
	}
	for _, stream := range streams {
		m, err := loadMark(s.folder.mark(stream), s.log)
		if err != nil {
			return err
		}
		if streamName(m.vhost) != stream {
			return fmt.Errorf("%s is a stray copy of %s; move it out of the data folder", m.path, s.folder.mark(streamName(m.vhost)))
		}
		s.hosts[m.vhost] = &host{name: m.vhost, stream: stream, mark: m}
	}
	return nil
}

// check refuses a stream that lacks confirmed records. h is nil if the stream
// has no mark: its creation was cut short, or an operator has accepted a loss.
func (s *Store) check(e *engine, stream string, h *host) error {
	found, err := e.inspect(stream)
	if errors.Is(err, errNoStream) {
		return s.unloadable(e, stream, h)
	}
	if err != nil {
		return fmt.Errorf("inspect %s: %w", s.folder.stream(stream), err)
	}
	if h == nil {
		if h, err = s.adopt(found.vhost, position{confirmed: found.last, floor: found.first}); err != nil {
			return err
		}
	}
	want := h.mark.position()
	// A crash may have cut a purge short, and left any part of what it was to drop.
	if found.missing > 0 && found.first < want.floor && want.floor <= found.last+1 {
		if err = e.purge(stream, want.floor); err == nil {
			found, err = e.inspect(stream)
		}
		if err != nil {
			return fmt.Errorf("finish a purge of %s: %w", s.folder.stream(stream), err)
		}
	}
	switch {
	case found.missing > 0:
		return s.damaged(h, fmt.Sprintf("%d of the records from %d to %d are missing", found.missing, found.first, found.last))
	case found.first > want.floor:
		return s.damaged(h, fmt.Sprintf("records %d to %d, its oldest, are missing", want.floor, found.first-1))
	case found.last < want.confirmed:
		return fmt.Errorf("the journal of virtual host %q in %s ends at record %d, but %d were confirmed%s; restore the data folder from a backup, salvage the rest with sluice repair, or delete %s to go on without the lost records",
			h.name, s.folder.blocks(stream), found.last, want.confirmed, s.rescueNote(stream), h.mark.path)
	}
	h.mark.confirm(found.last)
	return nil
}

// unloadable judges a stream's folder from which JetStream recovered no stream.
func (s *Store) unloadable(e *engine, stream string, h *host) error {
	dir := s.folder.stream(stream)
	remove := dir
	if h != nil {
		remove += " and " + h.mark.path
	} else if _, content, err := newestBlock(s.folder.blocks(stream)); err != nil || len(content) == 0 {
		return err // Its creation was cut short, and will be done again.
	}
	return fmt.Errorf("the journal in %s cannot be loaded (%s); mend that or restore the data folder from a backup, or move %s out of the data folder to start this virtual host empty",
		dir, e.complaintAbout(stream), remove)
}

// damaged reports a loss that leaves no usable journal.
func (s *Store) damaged(h *host, what string) error {
	return fmt.Errorf("the journal of virtual host %q in %s is damaged: %s%s; restore the data folder from a backup, salvage the rest with sluice repair, or move %s and %s out of the data folder to start this virtual host empty",
		h.name, s.folder.blocks(h.stream), what, s.rescueNote(h.stream), s.folder.stream(h.stream), h.mark.path)
}

func (s *Store) rescueNote(stream string) string {
	dir := s.folder.path(rescueDir, pendingDir, stream)
	if names, _ := list(dir); len(names) > 0 {
		return fmt.Sprintf(" (its newest block, as it was found, is in %s)", filepath.Join(dir, names[0]))
	}
	return ""
}
