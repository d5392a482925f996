package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/gateway/admin/api"
)

type messageAction struct {
	name, summary string
	action        broker.Action
}

var messageActions = []messageAction{
	{"move", "Move messages behind those of another destination, as never delivered", broker.Move},
	{"copy", "Copy messages to another destination", broker.Copy},
	{"delete", "Delete the messages that a selector or ids pick", broker.Delete},
	{"purge", "Delete all of a queue's messages", broker.Delete},
	{"replay", "Move dead letters back to where they died", broker.Replay},
	{"release", "Make delayed messages due now", broker.Hasten},
	{"cancel", "Delete delayed messages", broker.Delete},
}

type messageChangeInput struct {
	InVHost
	WithProgress
	Body api.MessageChange
}

func (s *Server) registerMessageChanges(routes huma.API) {
	for _, a := range messageActions {
		huma.Register(routes, huma.Operation{
			OperationID: a.name + "-messages", Method: http.MethodPost, Path: "/messages/" + a.name, Summary: a.summary,
			Description: "All or nothing, even across a crash. Messages that a consumer or a transaction has are left alone.",
			Responses:   longResponses(routes),
		}, func(ctx context.Context, in *messageChangeInput) (*huma.StreamResponse, error) {
			change, err := a.change(in.Body)
			if err != nil {
				return nil, err
			}
			return in.answer(func(progress func(done, total int)) (api.MessagesChanged, error) {
				change.Progress = progress
				return s.changeMessages(ctx, a.name, in, change)
			}), nil
		})
	}
}

func (s *Server) changeMessages(ctx context.Context, action string, in *messageChangeInput, change broker.Change) (api.MessagesChanged, error) {
	c := callOf(ctx)
	conn, err := c.connect(in.VHost)
	if err != nil {
		return api.MessagesChanged{}, err
	}
	defer conn.Close()
	changed, err := conn.Session(0).Change(ctx, change)
	if !change.DryRun && (err == nil || changed.Messages > 0) {
		s.log.Info("messages changed", "action", action, "destination", change.In, "messages", changed.Messages, "vhost", in.VHost, "user", c.user.Name())
	}
	return api.MessagesChanged{Messages: changed.Messages, Bytes: changed.Bytes, Left: changed.Left, DryRun: change.DryRun}, err
}

func (a messageAction) change(in api.MessageChange) (change broker.Change, err error) {
	search, err := (&MessageSearch{Destination: in.Destination, Selector: in.Selector, IDs: in.IDs}).parse()
	if err != nil {
		return change, err
	}
	change = broker.Change{Action: a.action, In: search.In, Selector: search.Selector, IDs: search.IDs, DryRun: in.DryRun}
	picks, sends := search.Selector != nil || search.IDs != nil, a.action == broker.Move || a.action == broker.Copy
	switch {
	case in.Destination == "":
		err = invalid("destination", errors.New("name a queue or a subscription"))
	case a.name == "delete" && !picks:
		err = huma.Error422UnprocessableEntity("delete needs a selector or ids; to delete all of the messages, use purge")
	case a.name == "purge" && picks:
		err = huma.Error422UnprocessableEntity("purge takes no selector and no ids; to delete some of the messages, use delete")
	case !sends && in.To != "":
		err = invalid("to", fmt.Errorf("is for move and copy, not %s", a.name))
	case sends:
		if change.To, err = message.ParseDestination(in.To); err != nil {
			err = invalid("to", err)
		}
	case a.name == "cancel":
		text := "JMS_SLUICE_State = 'delayed'"
		if search.Selector != nil {
			text += " AND (" + in.Selector + ")"
		}
		if change.Selector, err = selector.Parse(text); err != nil {
			err = invalid("selector", err)
		}
	}
	return change, err
}
