package admin

import (
	"context"
	"errors"
	"mime"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

var flowSummaries = map[manage.FlowCommand]string{
	manage.StartFlow:      "Start a stopped flow",
	manage.StopFlow:       "Stop a flow until it is started",
	manage.RunFlow:        "Make a flow poll or retry now, without waiting for the outcome",
	manage.DeadLetterHeld: "Dead-letter the messages that a flow holds back because they all fail in the same way",
}

type flowInput struct {
	httpapi.InVHost
	Name string `path:"name"`
}

type copyInput struct {
	httpapi.InVHost
	ID   string `path:"id" doc:"The copy_id property of the message that points to the copy."`
	Flow string `query:"flow" required:"true" doc:"The download flow that made it."`
}

func registerFlows(routes huma.API) {
	registerJSON(routes, route("list-flows", "GET /flows", "List a virtual host's flows"),
		func(_ context.Context, o *manage.Operator, in *httpapi.InVHost) ([]api.Flow, error) {
			return o.Flows(in.VHost)
		})
	for command, summary := range flowSummaries {
		registerJSON(routes, route(string(command)+"-flow", "POST /flows/{name}/"+string(command), summary),
			func(_ context.Context, o *manage.Operator, in *flowInput) (api.Flow, error) {
				return o.CommandFlow(in.VHost, in.Name, command)
			})
	}
	register(routes, answersWith(route("get-copy", "GET /copies/{id}", "Fetch a file that a download flow has copied",
		"For users who may read the flow's destination. A Range header resumes a transfer."), "The file", httpapi.Binary("application/octet-stream")), getCopy)
	registerAction(routes, route("delete-copy", "DELETE /copies/{id}", "Delete a file that a download flow has copied"),
		func(_ context.Context, o *manage.Operator, in *copyInput) error {
			return o.DeleteCopy(in.VHost, in.Flow, in.ID)
		})
}

func getCopy(_ context.Context, o *manage.Operator, in *copyInput) (*huma.StreamResponse, error) {
	file, err := o.OpenCopy(in.VHost, in.Flow, in.ID)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return stream(func(c *call) {
		defer file.Close()
		// A browser must never show a file from outside as a page of this origin.
		c.Response.Header().Set("Content-Type", "application/octet-stream")
		c.Response.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": info.Name()}))
		http.ServeContent(c.Writer(), c.Request, "", info.ModTime(), file)
	}), nil
}
