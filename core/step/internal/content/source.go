package content

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
)

// MaxSource is the size of the largest schema, script or key file.
const MaxSource = 16 << 20

// A Source is a setting that gives a schema or a script, as a Path or Inline.
type Source struct{ Key, Path, Inline string }

// One returns the only one of sources that is set.
func One(sources ...Source) (Source, error) {
	var keys []string
	var given []Source
	for _, s := range sources {
		keys = append(keys, s.Key)
		if s.Path != "" || s.Inline != "" {
			given = append(given, s)
		}
	}
	switch len(given) {
	case 0:
		return Source{}, fmt.Errorf("give one of the keys %s", strings.Join(keys, ", "))
	case 1:
		return given[0], nil
	}
	return Source{}, fmt.Errorf("%s: %s is given too; make them two steps", given[1].Key, given[0].Key)
}

// Read returns the source's bytes.
func (s Source) Read() ([]byte, error) {
	if s.Path == "" {
		return []byte(s.Inline), nil
	}
	if strings.Contains(s.Path, "\n") {
		return nil, fmt.Errorf("expected the name of a file; its text goes under another key, such as %s_inline", s.Key)
	}
	file, err := os.Open(s.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	switch data, err := io.ReadAll(io.LimitReader(file, MaxSource+1)); {
	case err != nil:
		return nil, err
	case len(data) > MaxSource:
		return nil, fmt.Errorf("%s is larger than %d MiB", s.Path, MaxSource>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, fmt.Errorf("%s is empty", s.Path)
	default:
		return data, nil
	}
}

// Text returns the source as UTF-8.
func (s Source) Text() ([]byte, error) {
	data, err := s.Read()
	if err != nil {
		return nil, err
	}
	return Text(data, nil)
}

// Fault puts the source's key before err, so that it is reported at that line. It passes nil on.
func (s Source) Fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Key, err)
}
