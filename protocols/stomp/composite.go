package stomp

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// splitComposite returns the parts of one of ActiveMQ's composite destinations, or nil for any other name. A part with
// no prefix is a queue. A comma does not split the name of a queue that exists, nor that of a single topic.
func (c *connection) splitComposite(name string) []string {
	if !strings.Contains(name, ",") {
		return nil
	}
	var parts []string
	for part := range strings.SplitSeq(name, ",") {
		part = strings.TrimSpace(part)
		if part != "" {
			parts = append(parts, part)
		}
	}
	switch {
	case len(parts) == 0 || slices.ContainsFunc(parts, func(part string) bool { return !isActiveMQForm(part) }):
		return nil
	case !isPlainQueue(parts[0]) && !slices.ContainsFunc(parts[1:], func(part string) bool { return part[0] == '/' }):
		return nil
	case c.namesExistingQueue(name):
		return nil
	}
	return parts
}

// isPlainQueue reports whether a name is /queue/NAME or bare.
func isPlainQueue(name string) bool {
	return strings.HasPrefix(name, "/queue/") || !strings.HasPrefix(name, "/")
}

func isActiveMQForm(name string) bool {
	return isPlainQueue(name) || strings.HasPrefix(name, "/topic/") || isTemporary(name)
}

func (c *connection) namesExistingQueue(name string) bool {
	return isPlainQueue(name) && c.checkQueue(strings.TrimPrefix(name, "/queue/")) == nil
}

// resolveAll appends what each of the names stands for.
func (c *connection) resolveAll(into []message.Destination, names []string) ([]message.Destination, error) {
	for _, name := range names {
		d, err := c.resolve(name)
		if err != nil {
			return nil, err
		}
		into = append(into, d)
	}
	return into, nil
}
