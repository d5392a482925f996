package gateway_test

import (
	"context"
	"errors"
	"log/slog"
	"net/smtp"
	"net/textproto"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/gateway"
)

type undecided struct{}

func (*undecided) Open(step.Env) (step.Step, error) {
	return step.Func(func(context.Context, *message.Message) ([]*message.Message, error) {
		return nil, step.Retry("no database")
	}), nil
}

func TestASenderHearsTryLaterInItsOwnProtocol(t *testing.T) {
	const queue = "queues: {orders: {steps: [undecided: {}]}}"
	kind := step.Kind{Name: "undecided", New: func() step.Settings { return new(undecided) }}
	o := operate(t, queue, kind)
	o.ask("POST /api/v1/messages?destination=orders", "x", 503, "no database")
	if err := o.client.Send(t.Context(), "orders", client.Text("x")); !errors.Is(err, client.ErrFull) {
		t.Errorf("the Go client gets %v", err)
	}

	file := queue + "\nlisten: {smtp: '127.0.0.1:0'}\nmailboxes: {orders@example.org: orders}"
	config, err := gateway.Parse("sluice.yaml", []byte(file), gateway.Options{Data: t.TempDir(), NoListeners: true, Steps: []step.Kind{kind}})
	o.must(err)
	hub, err := gateway.Start(t.Context(), config, slog.New(slog.DiscardHandler))
	o.must(err)
	defer hub.Close()
	err = smtp.SendMail(hub.Addrs("smtp")[0].String(), nil, "a@example.org", []string{"orders@example.org"}, []byte("Subject: x\r\n\r\nx"))
	if reply, ok := errors.AsType[*textproto.Error](err); !ok || reply.Code != 451 {
		t.Errorf("a mail server gets %v", err)
	}
}
