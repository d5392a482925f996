package access

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// Match reports whether text fits a pattern in which * stands for any text.
func Match(pattern, text string) bool {
	part, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return part == text
	}
	text, found := strings.CutPrefix(text, part)
	for found {
		part, pattern, starred = strings.Cut(pattern, "*")
		if !starred {
			return strings.HasSuffix(text, part)
		}
		// The leftmost place leaves the most for what follows, so nothing is tried twice.
		_, text, found = strings.Cut(text, part)
	}
	return false
}

// expandPattern spells out a right's pattern in full.
func expandPattern(pattern string) string {
	if pattern == "*" || strings.HasPrefix(pattern, "/") {
		return pattern
	}
	return "/queue/" + pattern
}

// matchesUnder reports whether a rooted pattern matches any name under prefix.
func matchesUnder(pattern, prefix string) bool {
	literal, _, starred := strings.Cut(pattern, "*")
	return strings.HasPrefix(literal, prefix) || starred && strings.HasPrefix(prefix, literal)
}

func checkPattern(pattern string) error {
	if pattern == "" {
		return errors.New("a pattern is empty; write * for everything")
	}
	if name, ok := strings.CutPrefix(pattern, "/exchange/"); ok {
		name, _, keyed := strings.Cut(name, "/")
		switch {
		case name == message.TopicExchange:
			return fmt.Errorf("%q can never match; rights on %s are written /topic/NAME", pattern, name)
		case keyed:
			return fmt.Errorf("%q has a routing key, but a right covers a whole exchange; write /exchange/%s", pattern, name)
		}
	}
	for _, prefix := range [...]string{"/queue/", "/topic/", "/exchange/", "/subscription/"} {
		if matchesUnder(expandPattern(pattern), prefix) {
			return nil
		}
	}
	return fmt.Errorf("%q can never match; start it with /queue/, /topic/, /exchange/ or /subscription/", pattern)
}
