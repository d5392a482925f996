package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// exactTime is what MDTM said of a file. LIST gives times to the minute, and to
// the day once a file is six months old, so they cannot go in a key.
type exactTime struct {
	listed listLine
	since  time.Time // when LIST first showed the file so
	exact  time.Time
	final  bool // asked after the listed minute was over
}

func (f *ftpFS) List(ctx context.Context, dir string) ([]Entry, error) {
	return f.list(ctx, dir, "")
}

// list describes only the entry of that name, unless that is empty.
func (f *ftpFS) list(ctx context.Context, dir, only string) (entries []Entry, err error) {
	err = f.do(ctx, "listing", dir, func(abs string) error {
		lines, unlisted, err := f.readFolder(ctx, abs)
		if err != nil {
			return err
		}
		times := map[string]exactTime{}
		seen := map[string]bool{".": true, "..": true, "/": true}
		for i, line := range slices.Concat(lines, unlisted) {
			if seen[line.name] || only != "" && line.name != only {
				continue
			}
			seen[line.name] = true
			entry := Entry{Name: line.name, Dir: line.kind == folderLine, Size: line.size, Time: line.time}
			var err error
			switch name := path.Join(abs, line.name); {
			case line.kind == otherLine:
				continue
			case line.kind == linkLine:
				entry, err = f.stat(name)
				if RefusedForGood(err) || entry.Dir {
					continue
				}
			case entry.Dir:
			case i >= len(lines), line.size < 0:
				entry, err = f.statUnlisted(name)
			case !f.hasMLSD && f.hasMDTM:
				times[line.name], err = f.exactTime(abs, line)
				entry.Time = times[line.name].exact
			}
			if Refused(err) {
				entry.Err = err
			} else if err != nil {
				return err
			}
			entries = append(entries, entry)
		}
		if only == "" {
			f.times[abs] = times
		}
		return nil
	})
	return entries, err
}

// readFolder returns the lines of a listing, and as unlisted the names that only
// NLST gives, such as those of lines in an unknown form.
func (f *ftpFS) readFolder(ctx context.Context, abs string) (lines, unlisted []listLine, err error) {
	// Servers take LIST's argument for a glob, and list a missing folder as empty.
	if err := f.changeDir(abs); err != nil {
		return nil, nil, err
	}
	var listing string
	if f.hasMLSD {
		listing, err = f.readListing(ctx, "MLSD")
		f.hasMLSD = !errors.Is(err, errors.ErrUnsupported)
	}
	if !f.hasMLSD {
		listing, err = f.readListing(ctx, "LIST")
	}
	if givesNoReason(err) && listing == "" {
		if names, second := f.readListing(ctx, "NLST"); names == "" && (second == nil || givesNoReason(second)) {
			err = fmt.Errorf("%w; %w", err, ErrPerhapsEmpty)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	now, unknown := time.Now(), ""
	for text := range strings.Lines(listing) {
		text = withoutLineEnd(text)
		if line, ok := parseListLine(text, now); ok {
			lines = append(lines, line)
		} else if text != "" && firstWord(strings.ToLower(text)) != "total" {
			unknown = text
		}
	}

	names, err := f.readListing(ctx, "NLST")
	switch {
	case err != nil && !Refused(err):
		return nil, nil, err
	case err != nil && len(lines) == 0 && unknown != "":
		return nil, nil, fmt.Errorf("the server lists in an unknown form, such as %.100q, and refuses NLST: %w", unknown, err)
	}
	return lines, matchNames(lines, names), nil
}

// matchNames returns the names of an NLST that no line has. It corrects the name
// of a line in which leading spaces could not be told from padding.
func matchNames(lines []listLine, nlst string) (unlisted []listLine) {
	var names []string
	named, listed := map[string]bool{}, map[string]bool{}
	for text := range strings.Lines(nlst) {
		name := path.Base(withoutLineEnd(text))
		names, named[name] = append(names, name), true
	}
	unnamed := map[string]*listLine{}
	for i, line := range lines {
		listed[line.name] = true
		if !named[line.name] {
			unnamed[strings.TrimLeft(line.name, " ")] = &lines[i]
		}
	}
	for _, name := range names {
		switch line := unnamed[strings.TrimLeft(name, " ")]; {
		case listed[name]:
		case line != nil && !named[line.name]:
			line.name = name
		default:
			unlisted = append(unlisted, listLine{name: name})
		}
	}
	return unlisted
}

func withoutLineEnd(line string) string {
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
}

// readListing lists the current folder. Some servers answer that they have found
// no file when it is empty; any other refusal must not pass for that.
func (f *ftpFS) readListing(ctx context.Context, verb string) (string, error) {
	var listing listingBuffer
	err := f.download(ctx, verb, "", &listing)
	if errors.Is(err, errListingTooLong) {
		return "", errListingTooLong
	} else if errors.Is(err, fs.ErrNotExist) && listing.text.Len() == 0 {
		return "", nil
	}
	return listing.text.String(), err
}

var errListingTooLong = fmt.Errorf("the server's answer is longer than %s", humanize.IBytes(maxListing))

type listingBuffer struct{ text strings.Builder }

func (b *listingBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxListing {
		return 0, errListingTooLong
	}
	return b.text.Write(p)
}

func (f *ftpFS) statUnlisted(abs string) (Entry, error) {
	entry, err := f.stat(abs)
	if !Refused(err) {
		return entry, err
	}
	if enterErr := f.changeDir(abs); enterErr == nil {
		return Entry{Name: entry.Name, Dir: true}, nil
	}
	return entry, fmt.Errorf("the server names it but does not describe it: %w", err)
}

func (f *ftpFS) exactTime(dir string, line listLine) (known exactTime, err error) {
	known = f.times[dir][line.name]
	if known.listed != line {
		known = exactTime{listed: line, since: time.Now()}
	}
	if !known.final {
		final := time.Since(known.since) > time.Minute
		known.exact, err = f.modified(path.Join(dir, line.name))
		known.final = final && err == nil
		if err == nil && known.exact.IsZero() {
			known.exact = line.time
		}
	}
	return known, err
}
