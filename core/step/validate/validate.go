// Package validate is the step that rejects a message whose body does not fit a
// schema. It never changes a message. It is not API.
package validate

import (
	"context"
	"errors"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
	"github.com/sluicemq/sluice/core/step/internal/libxml"
)

// Kind is the key validate.
var Kind = step.Kind{
	Name: "validate", Doc: "Rejects a message whose body does not fit a schema. Give one schema; those for XML need xmllint.",
	New: func() step.Settings { return new(settings) },
}

type settings struct {
	JSONSchema       string `yaml:"json_schema" setting:"path" doc:"A JSON Schema file, draft 4 to 2020-12."`
	JSONSchemaInline string `yaml:"json_schema_inline" doc:"The text of a JSON Schema."`
	AssertFormats    bool   `yaml:"assert_formats" doc:"Enforces the keyword format in drafts 2019-09 and 2020-12, where it is otherwise only a note."`
	XMLSchema        string `yaml:"xml_schema" setting:"path" doc:"An XML Schema 1.0 file."`
	XMLSchemaInline  string `yaml:"xml_schema_inline" doc:"The text of an XML Schema."`
	DTD              string `yaml:"dtd" setting:"path" doc:"A DTD file."`
	DTDInline        string `yaml:"dtd_inline" doc:"The text of a DTD."`
	RelaxNG          string `yaml:"relax_ng" setting:"path" doc:"A Relax NG file, in the XML syntax."`
	RelaxNGInline    string `yaml:"relax_ng_inline" doc:"The text of a Relax NG schema."`

	check func(context.Context, *message.Message) error
}

var languages = map[string]libxml.Language{"xml_schema": libxml.XMLSchema, "dtd": libxml.DTD, "relax_ng": libxml.RelaxNG}

func (s *settings) Validate() error {
	source, err := content.One(
		content.Source{Key: "json_schema", Path: s.JSONSchema}, content.Source{Key: "json_schema_inline", Inline: s.JSONSchemaInline},
		content.Source{Key: "xml_schema", Path: s.XMLSchema}, content.Source{Key: "xml_schema_inline", Inline: s.XMLSchemaInline},
		content.Source{Key: "dtd", Path: s.DTD}, content.Source{Key: "dtd_inline", Inline: s.DTDInline},
		content.Source{Key: "relax_ng", Path: s.RelaxNG}, content.Source{Key: "relax_ng_inline", Inline: s.RelaxNGInline},
	)
	if err != nil {
		return err
	}
	language, isXML := languages[strings.TrimSuffix(source.Key, "_inline")]
	if !isXML {
		schema, err := compile(source, s.AssertFormats)
		s.check = schema.check
		return source.Fault(err)
	}
	if s.AssertFormats {
		return errors.New("assert_formats: only a JSON Schema has formats")
	}
	tool, err := language.Open(source)
	s.check = func(ctx context.Context, m *message.Message) error {
		_, err := tool.Run(ctx, m.Body, 0)
		return err
	}
	return source.Fault(err)
}

func (s *settings) Open(step.Env) (step.Step, error) { return s, nil }

func (s *settings) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	if err := s.check(ctx, m); err != nil {
		return nil, err
	}
	return step.Pass(m)
}
