// Package jq runs jq programs on messages. A program sees the message and nothing
// else: no environment, no module and no other input. It is not API.
package jq

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// A Program is safe for concurrent use.
type Program struct {
	code                          *gojq.Code
	readsProperties, readsHeaders bool
}

// UnmarshalText compiles a program.
func (p *Program) UnmarshalText(text []byte) error {
	source := string(text)
	query, err := gojq.Parse(source)
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok {
		return fmt.Errorf("line %d of the program: %w", 1+strings.Count(source[:min(syntax.Offset, len(source))], "\n"), err)
	} else if err != nil {
		return err
	}
	p.readsProperties, p.readsHeaders = strings.Contains(source, "$properties"), strings.Contains(source, "$message")
	p.code, err = gojq.Compile(query, gojq.WithVariables([]string{"$properties", "$message"}))
	return err
}

// Run yields the program's results for m, whose body is document. An error is the last.
func (p *Program) Run(ctx context.Context, m *message.Message, document any) iter.Seq2[any, error] {
	return func(yield func(any, error) bool) {
		var properties, headers any
		if p.readsProperties {
			encoded, err := json.Marshal(m.Properties)
			if err == nil {
				properties, err = content.JSON(encoded)
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
		if p.readsHeaders {
			headers = map[string]any{
				"id": m.ID, "correlation_id": m.CorrelationID, "reply_to": m.ReplyTo, "type": m.Type,
				"content_type": m.ContentType, "sender": m.Sender, "destination": m.Destination.String(),
				"received": m.Received.UTC().Format(time.RFC3339), "priority": int(m.Priority.Or(message.DefaultPriority)),
			}
		}
		results := p.code.RunWithContext(ctx, document, properties, headers)
		for result, more := results.Next(); more; result, more = results.Next() {
			if err, failed := result.(error); failed {
				if halt, ok := errors.AsType[*gojq.HaltError](err); !ok || halt.Value() != nil {
					yield(nil, step.Reject("jq: %.1000s", strings.TrimPrefix(err.Error(), "error: ")))
				}
				return
			}
			if !yield(result, nil) {
				return
			}
		}
	}
}

// Encode returns a result as JSON, or a rejection if that is sure to exceed limit.
func Encode(result any, limit int64) ([]byte, error) {
	if remainingBytes(result, limit, 0) < 0 {
		return nil, step.Reject("jq: a result is over %d bytes, or nested over %d deep", limit, maxDepth)
	}
	return gojq.Marshal(result)
}

const maxDepth = 10_000

// remainingBytes subtracts a lower bound on value's size as JSON from left, and stops once that is negative.
// Results share their parts, so one that is small in memory can be vast as text.
func remainingBytes(value any, left int64, depth int) int64 {
	if depth > maxDepth {
		return -1
	}
	switch value := value.(type) {
	case string:
		left -= int64(len(value))
	case json.Number:
		return left - int64(len(value))
	case []any:
		for _, item := range value {
			left = remainingBytes(item, left, depth+1)
			if left < 0 {
				break
			}
		}
	case map[string]any:
		for name, item := range value {
			left = remainingBytes(item, left-int64(len(name)), depth+1)
			if left < 0 {
				break
			}
		}
	}
	return left - 1
}
