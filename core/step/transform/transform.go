// Package transform is the step that gives a message a new body, through jq, a
// template or XSLT. It is not API.
package transform

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
	"github.com/sluicemq/sluice/core/step/internal/jq"
	"github.com/sluicemq/sluice/core/step/internal/libxml"
	"github.com/sluicemq/sluice/core/template"
)

// Kind is the key transform.
var Kind = step.Kind{
	Name: "transform", Doc: "Gives a message a new body. Give one program, template or stylesheet; XSLT needs xsltproc.",
	New: func() step.Settings { return new(settings) },
}

const plainText = "text/plain; charset=utf-8"

type settings struct {
	JQ           string            `yaml:"jq" doc:"A jq program for the JSON body. Each result becomes a message."`
	JQFile       string            `yaml:"jq_file" setting:"path" doc:"A file that holds jq."`
	Raw          bool              `yaml:"raw" doc:"Makes a jq result that is a string the body as it stands, without quotes."`
	Template     string            `yaml:"template" doc:"A template of the new body."`
	TemplateFile string            `yaml:"template_file" setting:"path" doc:"A file that holds template."`
	XSLT         string            `yaml:"xslt" setting:"path" doc:"An XSLT 1.0 stylesheet file."`
	XSLTInline   string            `yaml:"xslt_inline" doc:"The text of a stylesheet."`
	Parameters   map[string]string `yaml:"parameters" doc:"Values for the stylesheet's parameters."`
	ContentType  string            `yaml:"content_type" doc:"The result's content type. By default, application/json after jq, and unchanged otherwise. With text/html, a template's values are escaped."`

	run func(ctx context.Context, m *message.Message, maxSize int64) ([]*message.Message, error)
}

func (s *settings) Validate() error {
	source, err := content.One(
		content.Source{Key: "jq", Inline: s.JQ}, content.Source{Key: "jq_file", Path: s.JQFile},
		content.Source{Key: "template", Inline: s.Template}, content.Source{Key: "template_file", Path: s.TemplateFile},
		content.Source{Key: "xslt", Path: s.XSLT}, content.Source{Key: "xslt_inline", Inline: s.XSLTInline},
	)
	switch language, _, _ := strings.Cut(source.Key, "_"); {
	case err != nil:
		return err
	case s.Raw && language != "jq":
		return errors.New("raw: this goes with jq")
	case len(s.Parameters) > 0 && language != "xslt":
		return errors.New("parameters: these go with xslt")
	case language == "jq":
		return source.Fault(s.useJQ(source))
	case language == "xslt":
		return source.Fault(s.useXSLT(source))
	}
	return s.useTemplate()
}

func (s *settings) HasScript() bool { return true }

func (s *settings) Open(env step.Env) (step.Step, error) {
	return step.Func(func(ctx context.Context, m *message.Message) ([]*message.Message, error) {
		return s.run(ctx, m, env.MaxSize)
	}), nil
}

func (s *settings) useJQ(source content.Source) error {
	text, err := source.Text()
	if err != nil {
		return err
	}
	var program jq.Program
	s.run = func(ctx context.Context, m *message.Message, maxSize int64) ([]*message.Message, error) {
		document, err := content.Document(m)
		if err != nil {
			return nil, err
		}
		parts := content.NewParts(maxSize)
		for result, err := range program.Run(ctx, m, document) {
			if err != nil {
				return nil, err
			}
			part := content.Copy(m)
			if text, isText := result.(string); isText && s.Raw {
				content.SetText(part, []byte(text), cmp.Or(s.ContentType, plainText))
			} else if body, err := jq.Encode(result, maxSize); err == nil {
				content.SetText(part, body, cmp.Or(s.ContentType, content.JSONType))
			} else {
				return nil, err
			}
			if err := parts.Add(part); err != nil {
				return nil, err
			}
		}
		return parts.Messages(m), nil
	}
	return program.UnmarshalText(text)
}

func (s *settings) useTemplate() error {
	options := template.Options{Limit: template.MaxBody, HTML: strings.HasPrefix(s.ContentType, "text/html")}
	body, err := template.Load("template", s.Template, s.TemplateFile, options)
	s.run = func(ctx context.Context, m *message.Message, _ int64) ([]*message.Message, error) {
		text, err := body.Render(&template.Input{Message: m, Done: ctx.Done()})
		if err != nil {
			if packed := content.CheckNotPacked(m.Body); packed != nil {
				return nil, step.Reject("%v; the body is not text: %v", err, packed)
			}
			return nil, step.Reject("%v", err)
		}
		return s.replace(m, []byte(text))
	}
	return err
}

func (s *settings) useXSLT(source content.Source) error {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(s.Parameters)) {
		flags = append(flags, "--stringparam", name, s.Parameters[name])
	}
	tool, err := libxml.XSLT.Open(source, flags...)
	s.run = func(ctx context.Context, m *message.Message, maxSize int64) ([]*message.Message, error) {
		body, err := tool.Run(ctx, m.Body, maxSize)
		if err != nil {
			return nil, err
		}
		return s.replace(m, body)
	}
	return err
}

func (s *settings) replace(m *message.Message, body []byte) ([]*message.Message, error) {
	content.SetText(m, body, cmp.Or(s.ContentType, m.ContentType))
	if !utf8.Valid(body) {
		m.BodyKind = message.BytesBody
	}
	return step.Pass(m)
}
