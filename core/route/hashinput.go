package route

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/core/message"
)

// The arguments of a ConsistentHash exchange that set its HashInput.
const (
	HashHeaderArgument   = "hash-header"
	HashPropertyArgument = "hash-property"
)

// A HashInput says what is hashed of a message. The zero value stands for the routing key.
type HashInput struct {
	// Header is one of a message's Properties, and Property is correlation_id, message_id or timestamp.
	Header, Property string
}

// Validate refuses both at once, and an unknown property.
func (in HashInput) Validate() error {
	switch in.Property {
	case "":
		return nil
	case "correlation_id", "message_id", "timestamp":
	default:
		return fmt.Errorf("unsupported property: %.40q; hash correlation_id, message_id or timestamp", in.Property)
	}
	if in.Header != "" {
		return errors.New("hash-header and hash-property are mutually exclusive")
	}
	return nil
}

// IsKey reports whether the routing key is hashed.
func (in HashInput) IsKey() bool { return in == HashInput{} }

// Of returns the text to hash, which is empty for a message that lacks it. A number counts as
// its digits, so that a protocol without types reaches the same queue.
func (in HashInput) Of(m *message.Message, key string) string {
	switch {
	case in.IsKey():
		return key
	case in.Header != "":
		value, _ := m.Properties.Get(in.Header)
		return value.String()
	case in.Property == "correlation_id":
		return m.CorrelationID
	case in.Property == "message_id":
		return m.ID
	case m.Timestamp.IsZero():
		return ""
	}
	return strconv.FormatInt(m.Timestamp.Unix(), 10)
}
