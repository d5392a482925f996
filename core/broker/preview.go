package broker

import (
	"errors"

	"github.com/sluicemq/sluice/core/message"
)

// Preview returns what the chain makes of a message on its way out. The error says why that is nothing.
func (c Chain) Preview(m *message.Message, maxSize int64) (*message.Message, error) {
	result, settlement := c.runOut(m, Protection{}, maxSize)
	switch {
	case result != nil:
		return result, nil
	case settlement.Outcome == Ack:
		return nil, errors.New("the flow would send nothing, since a step filters this message out")
	case settlement.Outcome == Reject:
		return nil, errors.New("the flow would dead-letter this message: " + settlement.Detail)
	}
	return nil, errors.New("the flow would try this message later: " + settlement.Detail)
}
