package stream

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/refusal"
)

// An Offset is where in a log a reader begins. The zero
// value is the first.
type Offset struct {
	position   uint64
	time       time.Time
	ago        time.Duration
	last, next bool
}

// Position returns the one that the offset names, or 0.
func (o *Offset) Position() uint64 { return o.position }

// OffsetAt returns the offset of the first message from t or later.
func OffsetAt(t time.Time) *Offset { return &Offset{time: t} }

// OffsetProperty is RabbitMQ's name for a subscriber's offset and for a delivery's position.
// PullProperty names a subscriber's SubscribeOptions.Pull. GapProperty is set on the first
// delivery to one that gave a position from which not all is retained.
const (
	OffsetProperty = "x-stream-offset"
	PullProperty   = "x-pull"
	GapProperty    = "x-stream-gap"
)

var interval = regexp.MustCompile(`^(\d{1,9})([YMDdhms])$`)

const day = 24 * time.Hour

var intervalUnits = map[string]time.Duration{"Y": 365 * day, "M": 30 * day, "D": day, "d": day, "h": time.Hour, "m": time.Minute, "s": time.Second}

// ParseOffset reads RabbitMQ's forms of x-stream-offset, for AMQP and for STOMP, and RFC 3339 times.
func ParseOffset(text string) (*Offset, error) {
	text = strings.TrimSpace(text)
	switch text {
	case "first":
		return &Offset{}, nil
	case "last":
		return &Offset{last: true}, nil
	case "next":
		return &Offset{next: true}, nil
	}
	if n, err := strconv.ParseUint(strings.TrimPrefix(text, "offset="), 10, 63); err == nil {
		return &Offset{position: n}, nil
	}
	if seconds, ok := strings.CutPrefix(text, "timestamp="); ok {
		if n, err := strconv.ParseUint(seconds, 10, 36); err == nil {
			return OffsetAt(time.Unix(int64(n), 0)), nil
		}
	}
	if parts := interval.FindStringSubmatch(strings.TrimPrefix(text, "interval=")); parts != nil {
		n, _ := time.ParseDuration(parts[1] + "ns")
		unit := intervalUnits[parts[2]]
		return &Offset{ago: max(min(n, math.MaxInt64/unit)*unit, 1)}, nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return OffsetAt(t), nil
	}
	return nil, refusal.New(refusal.Invalid, "%.60q is not an offset; write first, last, next, a position, timestamp=SECONDS, an RFC 3339 time, or an age such as 30m or 7D", text)
}

// Locate returns the position beyond which a reader from an offset begins. As in RabbitMQ, an offset outside
// the log is its nearest end. gap is set if the offset is a position from which not all is there any more.
func (l *Log) Locate(from *Offset, now time.Time) (position uint64, gap bool) {
	at := max(from.position, 1) - 1
	switch {
	case from.next:
		at = l.journal.LastID()
	case from.last:
		for e := range l.entries.Before(journal.Key{ID: math.MaxUint64}) {
			if IsVisible(e) {
				return e.ID - 1, false
			}
		}
	case from.ago != 0:
		at = l.Before(now.Add(-from.ago))
	case !from.time.IsZero():
		at = l.Before(from.time)
	}
	return min(max(at, l.trimmed), l.journal.LastID()), from.position != 0 && from.position <= l.trimmed
}
