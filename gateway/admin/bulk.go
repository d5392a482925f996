package admin

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

var bulkSummaries = map[manage.BulkAction]string{
	manage.MoveMessages:   "Move messages to the end of another destination, where they count as never delivered",
	manage.CopyMessages:   "Copy messages to another destination",
	manage.DeleteMessages: "Delete the messages that a selector or ids pick",
	manage.PurgeMessages:  "Delete all of a queue's messages",
	manage.ReplayMessages: "Move dead letters back to the queues that they came from",
	manage.ReleaseDelayed: "Make delayed messages due now",
	manage.CancelDelayed:  "Delete delayed messages",
}

type bulkInput struct {
	httpapi.InVHost
	WithProgress
	Body api.MessageChange
}

func registerBulk(routes huma.API) {
	for action, summary := range bulkSummaries {
		operation := route(string(action)+"-messages", "POST /messages/"+string(action), summary,
			"All or nothing, even across a crash. Messages that a consumer or a transaction has are left alone.")
		register(routes, answersWithProgress(routes, operation), func(_ context.Context, o *manage.Operator, in *bulkInput) (*huma.StreamResponse, error) {
			job, err := o.ChangeMessages(in.VHost, action, in.Body)
			return in.run(job), err
		})
	}
}
