package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"
)

func (f *ftpFS) Stat(ctx context.Context, name string) (entry Entry, err error) {
	err = f.do(ctx, "looking at", name, func(abs string) error {
		entry, err = f.stat(abs)
		switch refusal, refused := errors.AsType[*Refusal](err); {
		case refused && entry.Size >= 0:
			err = nil // it is there, and only its time is unknown
		case refused && !refusal.Temporary && refusal.Cause == nil:
			// Many servers give no reason when a file is missing.
			if works := f.describesFiles(); works {
				refusal.Cause = fs.ErrNotExist
			}
		}
		if times := f.times[path.Dir(abs)]; err == nil && !times[entry.Name].exact.Equal(entry.Time) {
			delete(times, entry.Name) // so that the next listing asks again
		}
		return err
	})
	if !Refused(err) || errors.Is(err, fs.ErrNotExist) {
		return entry, err
	}
	listOne := func(ctx context.Context, dir string) ([]Entry, error) { return f.list(ctx, dir, path.Base(name)) }
	return statByListing(ctx, listOne, name, err)
}

// describesFiles reports whether the server is known to describe a file that is there.
func (f *ftpFS) describesFiles() bool {
	for _, name := range []string{f.written, f.renamed} {
		if !f.statWorks && name != "" {
			_, _ = f.stat(name)
		}
	}
	return f.statWorks
}

// stat asks about one file. The size is negative unless the server has told it.
func (f *ftpFS) stat(abs string) (entry Entry, err error) {
	entry = Entry{Name: path.Base(abs), Size: -1}
	if f.hasMLSD {
		text, err := f.command("MLST", abs)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return entry, err
		}
		line, ok := parseMLST(text)
		entry.Dir = ok && (line.kind == folderLine || line.kind == otherLine)
		if entry.Dir {
			line.size = 0
		}
		if ok && line.kind != linkLine && line.size >= 0 {
			entry.Size, entry.Time, f.statWorks = line.size, line.time, true
			return entry, nil
		}
	}
	text, err := f.command("SIZE", abs)
	if err != nil {
		return entry, err
	}
	size, err := strconv.ParseInt(firstWord(text), 10, 64)
	if err != nil || size < 0 {
		return entry, &Refusal{Err: fmt.Errorf("the server gives its size as %.40q", text), Cause: errors.ErrUnsupported}
	}
	entry.Size, f.statWorks = size, true
	entry.Time, err = f.modified(abs)
	return entry, err
}

// parseMLST takes facts that are spread over several lines, too.
func parseMLST(text string) (listLine, bool) {
	var facts []string
	for line := range strings.Lines(text) {
		if match := factsLine.FindStringSubmatch(strings.TrimLeft(withoutLineEnd(line), " ")); match != nil {
			facts = append(facts, match[1])
		}
	}
	line, ok := parseFacts(strings.Join(facts, ";"), "")
	return line, ok && len(facts) > 0
}

// modified returns the zero time if the server cannot tell times.
func (f *ftpFS) modified(abs string) (time.Time, error) {
	if !f.hasMDTM {
		return time.Time{}, nil
	}
	text, err := f.command("MDTM", abs)
	if errors.Is(err, errors.ErrUnsupported) {
		f.hasMDTM, err = false, nil
	}
	modified, _ := time.Parse(ftpTime, firstWord(text))
	return modified, err
}
