package amqp10

import (
	"context"
	"errors"
	"net/url"
	"strings"

	amqp "github.com/Azure/go-amqp"
)

const (
	managementNode = "/management"
	maxTries       = 3
)

// mayBeStream asks RabbitMQ for a queue's type. Attaching cannot tell: it says yes to
// an offset for any queue, whose messages may carry one that a client has copied.
func (s *socket) mayBeStream(ctx context.Context, queue string) (bool, error) {
	if version, _ := s.Properties()["version"].(string); strings.HasPrefix(version, "3.") {
		return true, nil // it has no management node
	}
	// The library sends credit in its own time, and RabbitMQ refuses a request that has overtaken it.
	for tries := 1; ; tries++ {
		kind, err := s.queueType(ctx, queue)
		if refused, ok := errors.AsType[*amqp.Error](err); !ok || refused.Condition != amqp.ErrCondPreconditionFailed || tries == maxTries {
			return kind == "" || kind == "stream", err
		}
	}
}

// queueType is empty if RabbitMQ does not say.
func (s *socket) queueType(ctx context.Context, queue string) (string, error) {
	session, err := s.NewSession(ctx, nil)
	if err != nil {
		return "", err
	}
	defer session.Close(ctx)
	paired, settled := map[string]any{"paired": true}, amqp.SenderSettleModeSettled.Ptr()
	answers, err := session.NewReceiver(ctx, managementNode, &amqp.ReceiverOptions{Name: "sluice", Properties: paired, RequestedSenderSettleMode: settled})
	if err != nil {
		return "", err
	}
	requests, err := session.NewSender(ctx, managementNode, &amqp.SenderOptions{Name: "sluice", Properties: paired, SettlementMode: settled})
	if err != nil {
		return "", err
	}
	err = requests.Send(ctx, &amqp.Message{Value: amqp.Null{}, Properties: &amqp.MessageProperties{
		MessageID: "type", Subject: new("GET"), To: new("/queues/" + url.PathEscape(queue)), ReplyTo: new("$me"),
	}}, nil)
	if err != nil {
		return "", err
	}
	answer, err := answers.Receive(ctx, nil)
	if err != nil {
		return "", err
	}
	facts, _ := answer.Value.(map[string]any)
	kind, _ := facts["type"].(string)
	return kind, nil
}
