package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// maxReasons is how many of a body's faults a rejection lists.
const maxReasons = 5

type jsonSchema struct {
	schema  *jsonschema.Schema
	running chan struct{}
}

func compile(source content.Source, assertFormats bool) (*jsonSchema, error) {
	document, err := read(source)
	if err != nil {
		return nil, err
	}
	location, files := "inline:///schema", localLoader{}
	if source.Path != "" {
		location, files.folder = source.Path, filepath.Dir(source.Path)
		location = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(location), "/")}).String()
		root, _ := document.(map[string]any)
		id, _ := root["$id"].(string)
		files.published = id[:strings.LastIndex(id, "/")+1]
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(files)
	compiler.UseRegexpEngine(compilePattern)
	if assertFormats {
		compiler.AssertFormat()
	}
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	schema, err := compiler.Compile(location)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, fmt.Errorf("not a valid schema: %s", reasons(invalid.Err))
	}
	return &jsonSchema{schema, make(chan struct{}, 2*runtime.NumCPU())}, err
}

func read(source content.Source) (any, error) {
	data, err := source.Read()
	if err != nil {
		return nil, err
	}
	document, err := content.JSON(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", cmp.Or(source.Path, "the text"), err)
	}
	return document, nil
}

// localLoader loads what a schema refers to, from local files alone.
type localLoader struct {
	folder string // empty for an inline schema
	// published is the folder of the schema's $id, against which a relative $ref resolves.
	published string
}

func (l localLoader) Load(address string) (any, error) {
	if l.folder == "" {
		return nil, errors.New("an inline schema can refer only to itself")
	}
	if name, ok := strings.CutPrefix(address, l.published); ok && l.published != "" {
		return read(content.Source{Path: filepath.Join(l.folder, filepath.FromSlash(name))})
	}
	path, err := jsonschema.FileLoader{}.ToFile(address)
	if err != nil {
		return nil, errors.New("a remote schema is never fetched; save it beside this one, and refer to that file")
	}
	return read(content.Source{Path: path})
}

// check stops waiting when ctx ends. The library cannot be interrupted, so it is left
// to finish, and running bounds how many such runs there can be.
func (s *jsonSchema) check(ctx context.Context, m *message.Message) error {
	document, err := content.Document(m)
	if err != nil {
		return err
	}
	select {
	case s.running <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	verdict := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if caught := recover(); caught != nil {
				err = fmt.Errorf("the body cannot be checked: %v", caught)
			}
			<-s.running
			verdict <- err
		}()
		err = s.schema.Validate(document)
		if err != nil {
			err = step.Reject("%s", reasons(err))
		}
	}()
	select {
	case err := <-verdict:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reasons lists the innermost faults, each with its place in the document.
func reasons(err error) string {
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	found := leaves(nil, invalid)
	var texts []string
	for _, leaf := range found[:min(len(found), maxReasons)] {
		texts = append(texts, fmt.Sprintf("%.300s", strings.TrimPrefix(leaf.Error(), "at '': ")))
	}
	slices.Sort(texts)
	if len(found) > maxReasons {
		texts = append(texts, fmt.Sprintf("and %d more", len(found)-maxReasons))
	}
	return strings.Join(texts, "; ")
}

func leaves(found []*jsonschema.ValidationError, e *jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(e.Causes) == 0 {
		return append(found, e)
	}
	for _, cause := range e.Causes {
		found = leaves(found, cause)
	}
	return found
}
