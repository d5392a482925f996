package history

import (
	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/rights"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// NeedToRead checks the right to read a record: a topic's readers have it for what
// the topic retains, and the owner for everything.
func (k Key) NeedToRead(reader *rights.Checker) error {
	if k.Record == Retain && !reader.Owns(k.Of) {
		return reader.Need(access.Read, k.Of)
	}
	return reader.NeedOwner(k.Of)
}

// OpenFor returns a log that a user may read, or nil if there is none.
func (r *Recorder) OpenFor(reader *rights.Checker, k Key) (*Log, error) {
	if err := k.Validate(); err != nil {
		return nil, err
	}
	if err := k.NeedToRead(reader); err != nil {
		return nil, err
	}
	return r.Open(k), nil
}

// MayShow checks a retained message's own topic, which may be a descendant of the log's.
func (l *Log) MayShow(reader *rights.Checker, m *message.Message) bool {
	topic := message.Topic(m.Destination.Key) // whichever exchange it came through
	return topic == l.Of || reader.Can(access.Read, topic) || reader.Owns(topic)
}

// HasRetained reports whether a topic retains messages, or still has some that it retained.
func (r *Recorder) HasRetained(topic message.Destination) bool {
	k := Key{Retain, topic}
	return r.logs[k] != nil || r.configuredFor(k) != nil
}

// IsLog returns true.
func (l *Log) IsLog() bool { return true }

// SyncPosition is that of the latest entry.
func (l *Log) SyncPosition() journal.Position { return l.AddedAt }

// Sealer returns none, since a log's messages are sealed as those of its destination are.
func (l *Log) Sealer() encryption.Sealer { return encryption.Sealer{} }

// BodyReaders names the log's destination, since an owner may search a log without being a reader.
// A topic's log has its descendants' messages too.
func (l *Log) BodyReaders(m *message.Message, _ encryption.Label) []message.Destination {
	if l.Of.IsTopic() {
		return []message.Destination{l.Of, message.Topic(m.Destination.Key)}
	}
	return []message.Destination{l.Of}
}
