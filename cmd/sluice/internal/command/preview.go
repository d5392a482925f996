package command

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// maxSample is the default of limits.max_message_size.
const maxSample = 128 << 20

// Preview is a flow and a sample message for it.
type Preview struct {
	File, VHost, Flow string
	// Message holds the headers. Body is nil for standard input.
	Message    message.Message
	Body       *string
	Properties []string
}

// Run prints what the flow would send, or returns why it would send nothing.
func (p Preview) Run(out, log io.Writer) error {
	serve := Serve{File: cmp.Or(p.File, defaultFile), checkOnly: true}
	config, err := serve.load()
	if err != nil {
		return err
	}
	for _, property := range p.Properties {
		name, value, ok := strings.Cut(property, "=")
		if !ok || name == "" {
			return fmt.Errorf("--property: expected NAME=VALUE, not %.60q", property)
		}
		p.Message.Properties.Set(name, message.Text(value))
	}
	p.Message.Body, err = p.body(log)
	if err != nil {
		return err
	}
	return config.Preview(out, p.VHost, p.Flow, &p.Message)
}

func (p Preview) body(log io.Writer) ([]byte, error) {
	if p.Body != nil {
		return []byte(*p.Body), nil
	}
	promptForBody(log)
	body, err := io.ReadAll(io.LimitReader(os.Stdin, maxSample+1))
	if len(body) > maxSample {
		return nil, fmt.Errorf("a sample may have %d MiB at most", maxSample>>20)
	}
	return body, err
}
