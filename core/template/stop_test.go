package template_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/template"
)

func TestRenderingStopsWhenItsTimeIsUp(t *testing.T) {
	done := make(chan struct{})
	close(done)
	const doubling = `{{define "a"}}{{if .}}{{template "a" slice . 1}}{{template "a" slice . 1}}{{end}}{{end}}{{template "a" body}}`
	for _, source := range []string{"{{body}}", "{{range 1000}}{{end}}", doubling} {
		parsed, err := template.Parse("template", source, template.Options{})
		if err != nil {
			t.Fatal(err)
		}
		input := &template.Input{Message: &message.Message{Body: []byte("12345678")}}
		if _, err := parsed.Render(input); err != nil {
			t.Errorf("%s: %v", source, err)
		}
		input.Done = done
		if _, err := parsed.Render(input); err == nil || !strings.Contains(err.Error(), "out of time") {
			t.Errorf("%s: got %v", source, err)
		}
	}
}
