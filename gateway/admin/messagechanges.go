package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/dustin/go-humanize/english"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/internal/api"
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
			change, err := a.change(ctx, in.InVHost, in.Body)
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
	result := api.MessagesChanged{Messages: changed.Messages, Bytes: changed.Bytes, Left: changed.Left, Refusal: changed.Refusal, DryRun: change.DryRun}
	if !change.DryRun && err == nil {
		s.recordMessages(c, action, in.VHost, change.In, result, describeChange(in.Body, changed.Encrypted || c.hub.Broker.Encrypts(in.VHost, change.In)))
	}
	return result, err
}

func (s *Server) recordMessages(c *call, action, vhost string, in message.Destination, result api.MessagesChanged, how string) {
	s.record(c, action, vhost, in.String(), english.Plural(result.Messages, "message", "")+how)
}

func describeChange(change api.MessageChange, encrypted bool) (how string) {
	if change.To != "" {
		how += " to " + change.To
	}
	if change.Selector != "" && encrypted {
		how += " by a selector, which is withheld since it may quote encrypted messages"
	} else if change.Selector != "" {
		how += fmt.Sprintf(" where %.200s", change.Selector)
	}
	if change.IDs != nil {
		how += fmt.Sprintf(" with the ids %.200s", strings.Join(change.IDs, ", "))
	}
	return how
}

func (a messageAction) change(ctx context.Context, of InVHost, in api.MessageChange) (change broker.Change, err error) {
	search, err := (&MessageSearch{InVHost: of, Destination: in.Destination, Selector: in.Selector, IDs: in.IDs}).resolve(ctx)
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
	case sends && in.To == "":
		err = invalid("to", errors.New("say where the messages are to go"))
	case sends:
		if change.To, err = callOf(ctx).hub.Resolve(of.VHost, in.To); err != nil {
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
