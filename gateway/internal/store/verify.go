package store

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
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

// Verify checks every record of a data folder that no hub has open. It changes
// nothing, and so does without JetStream, whose recovery cuts what it cannot read.
func Verify(dir string) ([]Finding, error) {
	f, lock, err := lockExisting(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	_, findings, err := f.verify()
	return findings, err
}

func lockExisting(dir string) (folder, *flock.Flock, error) {
	f := folder(dir)
	if found, err := exists(f.path(formatFile)); err != nil {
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
	if err := f.checkFormat(""); err != nil {
		if member, ok := errors.AsType[*memberError](err); ok {
			err = member.offline()
		}
		return "", nil, errors.Join(err, lock.Close())
	}
	return f, lock, nil
}

// A survey is what is known of a journal before its records are read.
type survey struct {
	stream, vhost string
	want          position // zero if there is no usable mark
	blocks        []string
	damage        []string
}

func (f folder) verify() (surveys []survey, findings []Finding, err error) {
	streams, err := list(f.streams())
	marks, marksErr := list(f.path(marksDir))
	if err = errors.Join(err, marksErr); err != nil {
		return nil, nil, err
	}
	for _, stream := range slices.Compact(slices.Sorted(slices.Values(append(streams, marks...)))) {
		s, err := f.survey(stream)
		if err != nil {
			return nil, nil, err
		}
		if s.vhost == "" {
			continue
		}
		finding, err := s.scan(func(uint64, []byte) error { return nil })
		if err != nil {
			return nil, nil, err
		}
		surveys, findings = append(surveys, s), append(findings, finding)
	}
	return surveys, findings, nil
}

// survey leaves vhost empty for a stream whose creation was cut short.
func (f folder) survey(stream string) (s survey, err error) {
	s.stream = stream
	if s.blocks, err = listBlocks(f.blocks(stream)); err != nil {
		return s, err
	}
	var unreadable *fs.PathError
	switch m, err := loadMark(f.mark(stream), slog.New(slog.DiscardHandler)); {
	case err == nil:
		s.vhost, s.want = m.vhost, m.position()
	case errors.Is(err, fs.ErrNotExist):
	case errors.As(err, &unreadable):
		return s, err
	default:
		s.damage = append(s.damage, f.mark(stream)+" is damaged, so a loss at either end of the journal would not show")
	}
	described, err := f.describedHost(stream)
	switch {
	case err != nil:
		return s, err
	case described != "" && s.vhost == "":
		s.vhost = described
	case described == "" && s.vhost != "":
		s.damage = append(s.damage, "the stream's description in "+f.stream(stream)+" is missing or damaged")
	case described == "" && !slices.ContainsFunc(s.blocks, func(path string) bool { return size(path) > 0 }):
		return s, nil
	}
	if streamName(s.vhost) != stream {
		return s, fmt.Errorf("%s is not the journal of any known virtual host; move it and %s out of the data folder", f.stream(stream), f.mark(stream))
	}
	return s, nil
}

// describedHost is empty unless JetStream's description of the stream is sound.
func (f folder) describedHost(stream string) (string, error) {
	var texts [2][]byte
	for i, name := range []string{server.JetStreamMetaFile, server.JetStreamMetaFileSum} {
		var err error
		if texts[i], err = os.ReadFile(filepath.Join(f.stream(stream), name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	sum := checksum(stream)
	sum.Write(texts[0])
	var config server.StreamConfig
	vhost := ""
	if hex.EncodeToString(sum.Sum(nil)) == string(texts[1]) && json.Unmarshal(texts[0], &config) == nil {
		vhost, _ = strconv.Unquote(config.Metadata[vhostKey])
	}
	return vhost, nil
}

// scan visits, in order, the sound records from the floor on.
func (s survey) scan(each func(seq uint64, record []byte) error) (Finding, error) {
	finding := Finding{Host: s.vhost, Damage: slices.Clone(s.damage)}
	next := s.want.floor
	lost := func(last uint64, where string) {
		what := fmt.Sprintf("records %d to %d are", next, last)
		if next == last {
			what = fmt.Sprintf("record %d is", last)
		}
		finding.Damage = append(finding.Damage, what+" damaged or missing, "+where)
	}
	for _, path := range s.blocks {
		block, err := os.ReadFile(path)
		if err != nil {
			return finding, err
		}
		sum := blockChecksum(s.stream, path)
		for r, rest := nextRecord(block, s.stream, sum); r.seq != 0; r, rest = nextRecord(rest, s.stream, sum) {
			if r.seq < next {
				continue
			}
			if r.seq > next && next != 0 {
				lost(r.seq-1, "written before "+r.written())
			}
			if err := each(r.seq, r.data); err != nil {
				return finding, err
			}
			finding.Records, next = finding.Records+1, r.seq+1
		}
	}
	if next != 0 && next <= s.want.confirmed {
		lost(s.want.confirmed, "at the end")
	}
	return finding, nil
}
