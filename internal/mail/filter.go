package mail

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/sluicemq/sluice/core/access"
)

// A Filter chooses mail. A mail must meet every key that is set, and any one
// pattern of each. A nil Filter takes everything.
type Filter struct {
	Since          string   `yaml:"since" doc:"Takes only mail dated then or later: 2026-01-31, in UTC, or 2026-01-31T09:00:00+01:00."`
	Before         string   `yaml:"before" doc:"Takes only mail dated earlier than this."`
	Sender         []string `yaml:"sender" doc:"Patterns for the From address, such as *@example.org. In a mail pattern * is any text, and case does not count."`
	Subject        []string `yaml:"subject" doc:"Patterns for the whole subject, such as *invoice*."`
	AttachmentName []string `yaml:"attachment_name" doc:"Patterns for the name of an attachment that the mail must have, such as *.pdf."`
	AttachmentType []string `yaml:"attachment_type" doc:"Patterns for that attachment's media type, such as image/*."`
}

// Check reports a setting that cannot work.
func (f *Filter) Check() error {
	since, err := parseDateSetting(f.Since)
	if err != nil {
		return fmt.Errorf("since: %w", err)
	}
	before, err := parseDateSetting(f.Before)
	if err != nil {
		return fmt.Errorf("before: %w", err)
	}
	if !before.IsZero() && !before.After(since) {
		return errors.New("before: must be later than since")
	}
	for _, pattern := range f.Sender {
		if strings.HasPrefix(pattern, "@") || !strings.Contains(pattern, "*") && !strings.Contains(pattern, "@") && strings.Contains(pattern, ".") {
			return fmt.Errorf("sender: %q is matched against the whole address; write *@%s", pattern, strings.TrimPrefix(pattern, "@"))
		}
	}
	for _, pattern := range f.AttachmentType {
		if !strings.ContainsAny(pattern, "*/") {
			return fmt.Errorf("attachment_type: %q is not a media type such as application/pdf or image/*", pattern)
		}
	}
	return nil
}

func parseDateSetting(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("expected a date such as 2026-01-31 or 2026-01-31T09:00:00+01:00, not %q", text)
}

// ChecksHeaders reports whether Admits can say no.
func (f *Filter) ChecksHeaders() bool {
	return f != nil && (f.Since != "" || f.Before != "" || len(f.Sender) > 0 || len(f.Subject) > 0)
}

// MatchesHeader reports whether a mail is wanted as far as its header tells. A mail
// without a date meets since and before.
func (f *Filter) MatchesHeader(h Header) bool {
	if !f.ChecksHeaders() {
		return true
	}
	since, _ := parseDateSetting(f.Since) // Check has refused bad dates
	before, _ := parseDateSetting(f.Before)
	timely := h.Date.IsZero() || !h.Date.Before(since) && (before.IsZero() || h.Date.Before(before))
	return timely && anyMatches(f.Sender, h.From) && anyMatches(f.Subject, h.Subject)
}

func (f *Filter) needsParts() bool {
	return f != nil && len(f.AttachmentName)+len(f.AttachmentType) > 0
}

func (f *Filter) takes(a attachment) bool {
	if !f.needsParts() {
		return true
	}
	typed := anyMatches(f.AttachmentType, a.Type) || anyMatches(f.AttachmentType, a.mediaType())
	return typed && (anyMatches(f.AttachmentName, a.Name) || a.nameless() && anyMatches(f.AttachmentName, a.extension()))
}

func anyMatches(patterns []string, text string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, text) })
}

// Match reports whether text fits a pattern in which * is any text. It ignores
// case, and whether accents are composed, which on a Mac they are not.
func Match(pattern, text string) bool {
	fold := func(s string) string { return strings.ToLower(norm.NFC.String(s)) }
	return access.Match(fold(pattern), fold(text))
}
