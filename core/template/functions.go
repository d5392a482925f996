package template

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	printFunction   = "_print"
	iterateFunction = "_iterate"
)

var errStopped = fault("it ran out of time")

func (in *instance) stopped() bool {
	select {
	case <-in.input.Done:
		return true
	default:
		return false
	}
}

func (in *instance) functions(escape func(value, following string) string) map[string]any {
	return map[string]any{
		"json":    func() (any, error) { return in.input.json() },
		"body":    func() string { return string(in.input.Message.Body) },
		"message": func() map[string]any { return in.input.headers() },
		"toJSON":  toJSON,
		"join":    join,

		// Go's own refuse to compare 19.9 with 20, or a STOMP header with a number.
		"eq": equal,
		"ne": func(a, b any) bool { return !equal(a, b) },
		"lt": ordering(func(order int) bool { return order < 0 }),
		"le": ordering(func(order int) bool { return order <= 0 }),
		"gt": ordering(func(order int) bool { return order > 0 }),
		"ge": ordering(func(order int) bool { return order >= 0 }),

		printFunction: func(expression, following string, value any) (string, error) {
			if in.stopped() {
				return "", errStopped
			}
			if value == nil {
				return "", fault("the message has nothing for {{" + expression + "}}")
			}
			if escape != nil {
				return escape(text(value), following), nil
			}
			return text(value), nil
		},
		iterateFunction: func() (bool, error) {
			if in.stopped() {
				return false, errStopped
			}
			in.iterations++
			if in.iterations > maxIterations {
				return false, fault(fmt.Sprintf("loops ran more than %d times", maxIterations))
			}
			return true, nil
		},
	}
}

// text prints a value. A list of plain values is joined with commas, which is
// what a list of recipients needs; anything deeper is JSON.
func text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case time.Time:
		return value.Format(time.RFC3339)
	case []any:
		if flat(value) {
			return join(", ", value)
		}
	case map[string]any:
	default:
		return fmt.Sprint(value)
	}
	encoded, err := toJSON(value)
	if err != nil {
		return fmt.Sprint(value) // a property that holds NaN
	}
	return encoded
}

func flat(items []any) bool {
	for _, item := range items {
		switch item.(type) {
		case []any, map[string]any:
			return false
		}
	}
	return true
}

func join(separator string, items []any) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}

func toJSON(value any) (string, error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(encoded.String(), "\n"), err
}

func equal(a any, others ...any) bool {
	for _, b := range others {
		if order, err := compare(a, b); err == nil && order == 0 {
			return true
		}
	}
	return false
}

func ordering(holds func(order int) bool) func(a, b any) (bool, error) {
	return func(a, b any) (bool, error) {
		order, err := compare(a, b)
		return holds(order), err
	}
}

// compare orders two values as numbers if either is one, and otherwise as text.
func compare(a, b any) (int, error) {
	if !numeric(a) && !numeric(b) {
		return cmp.Compare(text(a), text(b)), nil
	}
	x, err := parseNumber(text(a))
	if err != nil {
		return 0, err
	}
	y, err := parseNumber(text(b))
	if err != nil {
		return 0, err
	}
	return x.Cmp(y), nil
}

func numeric(value any) bool {
	switch value.(type) {
	case integer, number, int, float64:
		return true
	}
	return false
}

func parseNumber(text string) (*big.Float, error) {
	const bits, longest = 256, 80
	if len(text) <= longest {
		if n, _, err := big.ParseFloat(text, 10, bits, big.ToNearestEven); err == nil {
			return n, nil
		}
	}
	return nil, fault(fmt.Sprintf("%.40q is compared with a number, and is not one", text))
}

// A fault is already worded for the dead letter.
type fault string

func (f fault) Error() string { return string(f) }

// text/template has no type for this error, so its text is all there is.
var missingField = regexp.MustCompile(`at <([^>]*)>: (?:map has no entry for key "(.*)"|can't evaluate field (\S+) in type .*)$`)

func explain(err error, source string) string {
	if worded, ok := errors.AsType[fault](err); ok {
		return string(worded)
	}
	found := missingField.FindStringSubmatch(err.Error())
	if found == nil {
		return strings.TrimPrefix(err.Error(), "template: ")
	}
	expression, field := found[1], found[2]+found[3]
	if expression == "json" { // Go reports the function and leaves out the path
		for _, path := range jsonPath.FindAllString(source, -1) {
			if slices.Contains(strings.Split(path, ".")[1:], field) {
				expression = path
				break
			}
		}
	}
	return fmt.Sprintf("the message has no field %q, which {{%s}} needs", field, expression)
}

var jsonPath = regexp.MustCompile(`\bjson(?:\.[\pL\pN_]+)+`)
