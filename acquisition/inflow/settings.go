package inflow

import (
	"errors"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
)

const defaultRetry = 15 * time.Second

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
