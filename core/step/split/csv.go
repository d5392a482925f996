package split

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxColumns is what a spreadsheet can have.
	maxColumns = 16_384
	// A delimiter is chosen by this much of the start of a file.
	sampleRows  = 20
	sampleBytes = 1 << 20
)

// hint is the line with which a file tells Excel its delimiter.
var hint = regexp.MustCompile(`^"?sep=([^"\r\n])"?[,;\t]*\r?\n`)

// rows emits each row as a JSON object of strings.
func (s *settings) rows(text []byte, emit func([]byte) error) error {
	table, err := s.open(text)
	if err != nil {
		return err
	}
	names := s.Columns
	if len(names) == 0 {
		if names, err = table.next(); err == io.EOF {
			return errors.New("the file is empty")
		} else if err != nil {
			return err
		}
	}
	head, err := newHeader(names)
	if err != nil {
		return fmt.Errorf("line %d: %w", table.line, err)
	}
	for {
		cells, err := table.next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		object, err := head.object(cells)
		if err != nil {
			return fmt.Errorf("line %d: %w", table.line, err)
		}
		if err := emit(object); err != nil {
			return err
		}
	}
}

// A table reads the rows of a file that are not blank.
type table struct {
	reader  *csv.Reader
	skipped int
	line    int // of the latest row
}

func (s *settings) open(text []byte) (*table, error) {
	if first := bytes.IndexAny(text, "\r\n"); first >= 0 && text[first] == '\r' && !bytes.HasPrefix(text[first:], []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // Excel's CSV (Macintosh)
	}
	delimiter, skipped := s.delimiter, 0
	if found := hint.FindSubmatch(text); found != nil {
		delimiter, skipped, text = bytes.Runes(found[1])[0], 1, text[len(found[0]):]
	}
	for n := s.SkipLines; n > 0 && len(text) > 0; n-- {
		_, text, _ = bytes.Cut(text, []byte("\n"))
		skipped++
	}
	if delimiter == 0 {
		var err error
		if delimiter, err = chooseDelimiter(text[:min(len(text), sampleBytes)]); err != nil {
			return nil, err
		}
	}
	t := newTable(text, delimiter)
	t.skipped = skipped
	return t, nil
}

func newTable(text []byte, delimiter rune) *table {
	t := &table{reader: csv.NewReader(bytes.NewReader(text))}
	first, _, _ := bytes.Cut(text, []byte("\n"))
	delimiters := bytes.Count(first, []byte(string(delimiter)))
	// A file that was typed may have a space after each delimiter.
	t.reader.TrimLeadingSpace = delimiter > ' ' && delimiters > 0 && delimiters == bytes.Count(first, []byte(string(delimiter)+" "))
	t.reader.Comma, t.reader.FieldsPerRecord = delimiter, -1
	return t
}

func (t *table) next() ([]string, error) {
	for {
		cells, err := t.reader.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`line %d: %w; a cell that has a quote is put in quotes, with that one doubled`, syntax.StartLine+t.skipped, syntax.Err)
		} else if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(cells, filled) {
			t.line, _ = t.reader.FieldPos(0)
			t.line += t.skipped
			return cells, nil
		}
	}
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

// chooseDelimiter takes the one that divides the first row and, if several do, the
// one that divides the next rows alike.
func chooseDelimiter(sample []byte) (rune, error) {
	var dividing, even, later []rune
	for _, candidate := range ",;\t|" {
		var widths []int
		for t := newTable(sample, candidate); len(widths) < sampleRows; {
			cells, err := t.next()
			if err != nil {
				break
			}
			widths = append(widths, len(cells))
		}
		switch {
		case len(widths) == 0:
		case widths[0] > 1:
			if dividing = append(dividing, candidate); len(widths) > 1 && slices.Min(widths) == slices.Max(widths) {
				even = append(even, candidate)
			}
		case widths[len(widths)-1] > 1:
			later = append(later, candidate)
		}
	}
	switch {
	case len(dividing) == 1:
		return dividing[0], nil
	case len(even) == 1:
		return even[0], nil
	case len(dividing) > 1:
		return 0, fmt.Errorf("the delimiter could be %q or %q; set the step's delimiter", dividing[0], dividing[1])
	case len(later) > 0:
		return 0, fmt.Errorf("the first line has one cell, and later ones are divided by %q; set the step's skip_lines if that line is a title, or else its delimiter", later[0])
	}
	return ',', nil
}

// A header is the columns' names as JSON keys. A column with no name has none.
type header [][]byte

func newHeader(names []string) (header, error) {
	if len(names) > maxColumns {
		return nil, fmt.Errorf("there are over %d columns", maxColumns)
	}
	var h header
	width, seen := 0, map[string]bool{}
	for _, name := range names {
		switch name = strings.TrimSpace(name); {
		case name == "":
			h = append(h, nil)
		case seen[name]:
			return nil, fmt.Errorf("two columns have the name %.60q", name)
		default:
			h = append(h, append(appendString(nil, name), ':'))
			width, seen[name] = len(h), true
		}
	}
	return h[:width], nil
}

func (h header) object(cells []string) ([]byte, error) {
	if len(cells) < len(h) {
		return nil, fmt.Errorf("the row ends after %d of the %d columns", len(cells), len(h))
	}
	object := []byte{'{'}
	for i, cell := range cells {
		if i < len(h) && h[i] != nil {
			object = append(appendString(append(object, h[i]...), cell), ',')
		} else if filled(cell) {
			return nil, fmt.Errorf("%.40q is in column %d, which has no name; look for a delimiter that is not in quotes, or set skip_lines if a title comes before the header", cell, i+1)
		}
	}
	object[len(object)-1] = '}'
	return object, nil
}

func appendString(b []byte, text string) []byte {
	buffer := bytes.NewBuffer(b)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return buffer.Bytes()[:buffer.Len()-1]
}
