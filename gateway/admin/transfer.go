package admin

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
	"github.com/sluicemq/sluice/internal/httpapi"
)

const exportChunk = 256 << 10

type exportInput struct {
	MessageSearch
	Format string `query:"format" default:"jsonl" enum:"jsonl,weblogic" doc:"JSON Lines, or WebLogic's XML."`
}

type importInput struct {
	httpapi.InVHost
	WithProgress
	Destination string `query:"destination" required:"true" example:"/queue/orders" doc:"A queue or a subscription."`
	ReplaceOnly bool   `query:"replace_only" doc:"Each message takes the place of the waiting one with its JMSMessageID, which must be there."`
	DryRun      bool   `query:"dry_run" doc:"Check and count, but change nothing."`
}

func registerTransfer(routes huma.API) {
	export := route("export-messages", "GET /messages/export", "Download messages as a file, and take none",
		"If the export fails once it has begun, the connection is cut, so that a part is never taken for the whole.")
	register(routes, answersWith(export, "OK", httpapi.MessageFiles()), func(_ context.Context, _ *manage.Operator, in *exportInput) (*huma.StreamResponse, error) {
		return stream(func(c *call) { c.exportMessages(in.search(), archive.Formats[in.Format]) }), nil
	})
	register(routes, answersWithProgress(routes, route("import-messages", "POST /messages/import", "Add the messages of a file in either format of an export",
		"For administrators. All of the file is imported or none, even if the hub is killed meanwhile.")), importMessages)
	// Set afterwards, or huma would read the body.
	routes.OpenAPI().Paths["/messages/import"].Post.RequestBody = &huma.RequestBody{Required: true, Content: httpapi.MessageFiles()}
}

// exportMessages encodes one chunk while the one before is being sent.
func (c *call) exportMessages(search manage.Search, format archive.Format) {
	var sending errgroup.Group
	defer func() { _ = sending.Wait() }() // in a panic too, the response is not written to after the handler
	var spare []byte
	chunk, begun := []byte(format.Start), false
	flush := func() error {
		if !begun {
			c.Response.Header().Set("Content-Type", format.MediaType)
			c.Response.Header().Set("Content-Disposition", "attachment; filename=messages."+format.Extension)
			begun = true
		}
		if err := sending.Wait(); err != nil {
			return err
		}
		full := chunk
		chunk, spare = spare[:0], full
		sending.Go(func() error { return c.WriteNow(full) })
		return nil
	}
	err := c.operator.ExportMessages(c.Request.Context(), search, func(entry archive.Entry) error {
		chunk = format.Append(chunk, entry)
		if len(chunk) < exportChunk {
			return nil
		}
		return flush()
	})
	if err == nil {
		chunk = append(chunk, format.End...)
		err = flush()
	}
	err = cmp.Or(err, sending.Wait())
	switch {
	case err != nil && begun:
		panic(http.ErrAbortHandler)
	case err != nil:
		httpapi.WriteProblem(c.Response, problemOf(err))
	}
}

func importMessages(ctx context.Context, o *manage.Operator, in *importInput) (*huma.StreamResponse, error) {
	job, err := o.BeginImport(manage.ImportOptions{VHost: in.VHost, Destination: in.Destination, ReplaceOnly: in.ReplaceOnly, DryRun: in.DryRun})
	if err != nil {
		return nil, importProblem(err)
	}
	c := callOf(ctx)
	if err := job.Read(c.ReadMessageFile(o.Hub().Core.Broker)); err != nil {
		job.Close()
		c.DiscardBody()
		return nil, importProblem(err)
	}
	return in.run(func(ctx context.Context, progress manage.Progress) (api.MessagesChanged, error) {
		defer job.Close()
		return job.Commit(ctx, progress)
	}), nil
}

// importProblem keeps the text of an error that is no refusal, since it says that nothing was imported.
func importProblem(err error) error {
	return huma.NewError(httpapi.StatusOf(problemOf(err)), err.Error())
}
