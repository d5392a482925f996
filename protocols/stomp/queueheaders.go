package stomp

import (
	"strings"

	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	wire "github.com/sluicemq/sluice/internal/wire/stomp"
)

// takesQueueHeaders reports whether a destination is one whose queue a frame's headers describe. RabbitMQ's
// forms for a queue that exists already are not.
func takesQueueHeaders(name string) bool {
	return !strings.HasPrefix(name, "/amq/queue/") && !strings.HasPrefix(name, "/reply-queue/")
}

// readQueueHeader adds a header to the request, and reports whether it is one by which RabbitMQ's clients describe a queue.
func readQueueHeader(h wire.Header, request *declare.QueueRequest) (bool, error) {
	var flag **bool
	switch h.Name {
	case "durable":
		flag = &request.Durable
	case "auto-delete":
		flag = &request.AutoDelete
	case "exclusive":
		flag = &request.Exclusive
	default:
		return request.AddArgument(h.Name, h.Value), nil
	}
	value, err := h.Bool(false)
	if err != nil || h.Value == "" {
		return false, err
	}
	*flag = new(value)
	return true, nil
}

// subscribeRequest reads what a SUBSCRIBE asks of its queue.
func subscribeRequest(f *wire.Frame) (request declare.QueueRequest, _ error) {
	for _, h := range f.Headers {
		if _, err := readQueueHeader(h, &request); err != nil {
			return request, err
		}
	}
	return request, nil
}

// takeQueueHeaders moves the headers that describe a queue out of a message that is sent to one. A consumer
// that copied them to its own next message would otherwise configure another queue by accident.
func takeQueueHeaders(m *message.Message) (request declare.QueueRequest, _ error) {
	kept := m.Properties[:0]
	for _, p := range m.Properties {
		switch taken, err := readQueueHeader(wire.Header{Name: p.Name, Value: p.Value.String()}, &request); {
		case !taken: // such as an application's own "exclusive:gold"
			kept = append(kept, p)
		case err != nil:
			return request, err
		}
	}
	m.Properties = kept
	return request, nil
}
