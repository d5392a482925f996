// Package split is the step that makes a message of each row of a CSV file, or of
// each item of a JSON array. It is not API.
package split

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// Kind is the key split.
var Kind = step.Kind{
	Name: "split", Doc: "Makes a JSON message of each row of a CSV file, or each item of a JSON array. The value of `format` may stand in place of the mapping.",
	New: func() step.Settings { return new(settings) },
}

// The properties that each part gains: its place, from 1, and how many there are.
const (
	indexProperty = "split_index"
	countProperty = "split_count"
)

type settings struct {
	Format    string   `yaml:"format" setting:"required,shorthand" enum:"csv,json" doc:"What the body is."`
	Charset   string   `yaml:"charset" doc:"The body's encoding, such as windows-1252, unless it has a byte order mark. By default, UTF-8."`
	Delimiter string   `yaml:"delimiter" doc:"The character between cells, or the word tab. By default, whichever of comma, semicolon, tab and bar the file uses."`
	Columns   []string `yaml:"columns" doc:"The columns' names, for a file that has no header row."`
	SkipLines uint     `yaml:"skip_lines" doc:"How many lines, such as a title, come before the header."`

	charset   encoding.Encoding
	delimiter rune
	maxSize   int64
}

func (s *settings) Validate() error {
	if s.Charset != "" {
		s.charset, _ = htmlindex.Get(s.Charset)
		if s.charset == nil {
			s.charset, _ = ianaindex.IANA.Encoding(s.Charset)
		}
		if s.charset == nil {
			return fmt.Errorf("charset: %q is not known; examples are utf-8, windows-1252, iso-8859-15 and shift_jis", s.Charset)
		}
		if name, _ := htmlindex.Name(s.charset); name == "utf-8" {
			s.charset = nil // its decoder would replace what is not UTF-8, without a word
		}
	}
	switch first, size := utf8.DecodeRuneInString(s.Delimiter); {
	case s.Format == "json" && (s.Delimiter != "" || len(s.Columns) > 0 || s.SkipLines > 0):
		return errors.New("format: delimiter, columns and skip_lines go with csv")
	case s.Delimiter == "":
	case s.Delimiter == "tab" || s.Delimiter == `\t`:
		s.delimiter = '\t'
	case size < len(s.Delimiter) || first == '"' || first == '\r' || first == '\n' || first == 0:
		return errors.New("delimiter: expected one character other than a quote, or the word tab")
	default:
		s.delimiter = first
	}
	if _, err := newHeader(s.Columns); err != nil {
		return fmt.Errorf("columns: %w", err)
	}
	return nil
}

func (s *settings) Open(env step.Env) (step.Step, error) {
	opened := *s
	opened.maxSize = env.MaxSize
	return &opened, nil
}

func (s *settings) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	if err := content.CheckNotPacked(m.Body); err != nil {
		return nil, step.Reject("the body is not %s: %v", strings.ToUpper(s.Format), err)
	}
	text, err := content.Text(m.Body, s.charset)
	if err != nil {
		return nil, step.Reject("%v; save the file as UTF-8, or set the step's charset, such as windows-1252", err)
	}
	read := s.rows
	if s.Format == "json" {
		read = items
	}
	parts := content.NewParts(s.maxSize)
	err = read(text, func(body []byte) error {
		part := content.Copy(m)
		content.SetText(part, body, content.JSONType)
		if err := parts.Add(part); err != nil {
			return err
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, step.Reject("%v", err)
	}
	messages := parts.Messages(m)
	for i, part := range messages {
		part.Properties.Set(indexProperty, message.Int(int64(i+1)))
		part.Properties.Set(countProperty, message.Int(int64(len(messages))))
	}
	return messages, nil
}

// items emits each item of an array as it was written.
func items(text []byte, emit func([]byte) error) error {
	if !json.Valid(text) {
		return fmt.Errorf("the body is not JSON: %w", content.Explain(text, json.Unmarshal(text, new(json.RawMessage))))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if first, err := decoder.Token(); err != nil || first != json.Delim('[') {
		return errors.New("the body is not a JSON array; a jq program such as .items[] splits one inside an object")
	}
	for decoder.More() {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := emit(item); err != nil {
			return err
		}
	}
	return nil
}
