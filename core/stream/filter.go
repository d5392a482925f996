package stream

import (
	"strings"

	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// FilterValueProperty is RabbitMQ's name for a message's filter value. FilterProperty and
// UnfilteredProperty are its names for a reader's Filter.Values and Filter.Unfiltered.
const (
	FilterValueProperty = "x-stream-filter-value"
	FilterProperty      = "x-stream-filter"
	UnfilteredProperty  = "x-stream-match-unfiltered"
)

// A Filter picks a stream's messages by their filter values. With no values it picks all.
type Filter struct {
	Values []string
	// Unfiltered adds the messages that have no filter value.
	Unfiltered bool
}

// And returns a selector for what both the filter and another selector pick. Either selector may be nil.
func (f *Filter) And(other *selector.Selector) (*selector.Selector, error) {
	if f == nil || len(f.Values) == 0 {
		return other, nil
	}
	const name = `"` + FilterValueProperty + `"`
	quoted := make([]string, len(f.Values))
	for i, value := range f.Values {
		quoted[i] = "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	text := name + " IN (" + strings.Join(quoted, ", ") + ")"
	if f.Unfiltered {
		text += " OR " + name + " IS NULL"
	}
	if other != nil {
		text = "(" + text + ") AND (" + other.String() + ")"
	}
	both, err := selector.Parse(text)
	if err != nil {
		return nil, refusal.New(refusal.Invalid, "invalid arg '%s': its values are applied as a selector: %v", FilterProperty, err)
	}
	return both, nil
}
