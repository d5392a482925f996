package acquisition

import (
	"errors"
	"fmt"
	"time"
	_ "time/tzdata" // time_zone must work in a bare container and on Windows

	"github.com/robfig/cron/v3"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/endpoint"
)

// From holds the keys of a flow's from mapping that every source takes.
type From struct {
	endpoint.Settings `yaml:",inline"`

	Every      *time.Duration `yaml:"every" doc:"The polling period; 0s polls only on request."`
	Cron       string         `yaml:"cron" doc:"When to poll, in place of every: five cron fields, six with seconds first, or a word such as @daily."`
	TimeZone   string         `yaml:"time_zone" doc:"The zone of cron, such as Europe/Paris; the default is the machine's."`
	Continuous *bool          `yaml:"continuous" doc:"Also polls as soon as the far end announces something, where it can; the default unless every, cron or trigger is set."`
}

// Common returns f, so that a struct which embeds From can hand it over.
func (f *From) Common() *From { return f }

// Validate reports a setting that cannot work.
func (f *From) Validate() error {
	switch {
	case f.Every != nil && *f.Every < 0:
		return errors.New("every: must not be negative")
	case f.Every != nil && f.Cron != "":
		return errors.New("cron: give every or cron, not both")
	case f.TimeZone != "" && f.Cron == "":
		return errors.New("time_zone: needs cron")
	}
	if _, err := f.calendar(); err != nil {
		return err
	}
	return f.Settings.Validate()
}

// calendar returns nil when there is no cron expression.
func (f *From) calendar() (cron.Schedule, error) {
	if f.Cron == "" {
		return nil, nil
	}
	zone := "Local"
	if f.TimeZone != "" {
		zone = f.TimeZone
	}
	if _, err := time.LoadLocation(zone); err != nil {
		return nil, fmt.Errorf("time_zone: %q is not a zone such as Europe/Paris or UTC", zone)
	}
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	schedule, err := parser.Parse("TZ=" + zone + " " + f.Cron)
	if err != nil {
		return nil, fmt.Errorf("cron: %w", err)
	}
	if schedule.Next(time.Now()).IsZero() {
		return nil, fmt.Errorf("cron: %q never comes", f.Cron)
	}
	return schedule, nil
}

// Settings are the keys beside from and to in a flow that acquires.
type Settings struct {
	flow.Settings `yaml:",inline"`

	Retry time.Duration `yaml:"retry" default:"15s" doc:"The longest wait before trying again; waits start at 250ms, or at this if it is less, and double."`

	Trigger     *message.Destination `yaml:"trigger" doc:"A queue or topic; each message sent there makes the flow poll."`
	Overridable []string             `yaml:"overridable" doc:"The keys of from that a trigger message may set with a property of the same name."`

	Persistent *bool              `yaml:"persistent" doc:"Whether the messages survive a restart; they do unless the source says otherwise."`
	TTL        time.Duration      `yaml:"ttl" doc:"How long the messages live."`
	Priority   *int               `yaml:"priority" doc:"The messages' priority, 0 to 255."`
	Properties message.Properties `yaml:"properties" doc:"Properties to set on every message."`

	Unstored Thresholds `yaml:"unstored" doc:"Thresholds on items fetched but not yet on disk; the default high is 512."`
	Backlog  Thresholds `yaml:"backlog" doc:"Thresholds on the messages waiting in the target; none by default."`
}

// Thresholds stop a flow at High and let it resume at Low.
type Thresholds struct {
	High int  `yaml:"high" doc:"The count at which fetching stops."`
	Low  *int `yaml:"low" doc:"The count at which it resumes; the default is half of high."`
}

// Validate reports a setting that cannot work.
func (t *Thresholds) Validate() error {
	switch {
	case t.High < 0:
		return errors.New("high: must not be negative")
	case t.Low != nil && (*t.Low < 0 || *t.Low >= t.High):
		return errors.New("low: must be at least 0 and below high")
	}
	return nil
}

func (t Thresholds) low() int {
	if t.Low != nil {
		return *t.Low
	}
	return t.High / 2
}

// Validate reports a setting that cannot work.
func (s *Settings) Validate() error {
	switch {
	case len(s.Overridable) > 0 && s.Trigger == nil:
		return errors.New("overridable: needs trigger")
	case s.Trigger != nil && !s.Trigger.IsQueue() && !s.Trigger.IsTopic():
		return errors.New("trigger: must be a queue or a topic")
	case s.Retry < 0:
		return errors.New("retry: must not be negative")
	case s.TTL < 0:
		return errors.New("ttl: must not be negative")
	case s.Priority != nil && (*s.Priority < 0 || *s.Priority > 255):
		return errors.New("priority: must be from 0 to 255")
	}
	return s.Settings.Validate()
}
