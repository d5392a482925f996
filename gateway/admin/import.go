package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
)

const (
	// roomCheckEvery is how much may be spooled before the room is looked at again.
	roomCheckEvery = 16 << 20
	// syncEvery keeps an import from getting so far ahead of the disk that other senders
	// are throttled. perMessage stands for a message's headers.
	syncEvery  = 1 << 20
	perMessage = 256
)

type importInput struct {
	InVHost
	WithProgress
	Destination string `query:"destination" required:"true" example:"/queue/orders" doc:"A queue or a subscription."`
	ReplaceOnly bool   `query:"replace_only" doc:"Each message takes the place of the waiting one with its JMSMessageID, which must be there."`
	DryRun      bool   `query:"dry_run" doc:"Check and count, but change nothing."`
}

func (s *Server) registerImport(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "import-messages", Method: http.MethodPost, Path: "/messages/import",
		Summary:     "Add the messages of a file in either format of an export",
		Description: "For administrators. All of the file is imported or none, even if the hub is killed meanwhile.",
		Responses:   longResponses(routes),
	}, func(ctx context.Context, in *importInput) (*huma.StreamResponse, error) {
		c := callOf(ctx)
		job, err := newImport(c, in)
		if err != nil {
			return nil, err
		}
		if err := job.receive(c.readEntries()); err != nil {
			job.close()
			c.discardBody()
			return nil, nothingImported(err)
		}
		return in.answer(func(progress func(done, total int)) (api.MessagesChanged, error) {
			defer job.close()
			result, err := job.run(ctx, progress)
			if !in.DryRun && result.Messages > 0 {
				s.recordMessages(c, "import", in.VHost, job.to, result, map[bool]string{true: ", replacing others"}[in.ReplaceOnly])
			}
			return result, err
		}), nil
	})
	routes.OpenAPI().Paths["/messages/import"].Post.RequestBody = &huma.RequestBody{Required: true, Content: messageFiles()}
}

// discardBody reads on after a refusal, since a client that is cut off while it
// still sends may never see the answer.
func (c *call) discardBody() { _, _ = io.CopyN(io.Discard, steadyBody{c}, 1<<30) }

// statusOf is the status for a refusal by the broker, or for a fault in a file.
func statusOf(err error) int {
	if status, refused := statusOfRefusal(err); refused {
		return status
	}
	if problem, ok := errors.AsType[huma.StatusError](err); ok {
		return problem.GetStatus()
	}
	if errors.Is(err, archive.ErrTooLarge) {
		return http.StatusRequestEntityTooLarge
	}
	if _, ok := errors.AsType[*archive.Fault](err); ok {
		return http.StatusUnprocessableEntity
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func nothingImported(err error) error {
	return huma.NewError(statusOf(err), err.Error()+"; nothing was imported")
}

type importJob struct {
	session *broker.Session
	to      message.Destination
	dryRun  bool
	spool   *spool
	// replaced is nil unless the import is replace-only.
	replaced *replacements
}

func newImport(c *call, in *importInput) (job *importJob, err error) {
	job = &importJob{dryRun: in.DryRun}
	if !c.user.Admin() {
		return nil, huma.Error403Forbidden("only an administrator may import, since messages keep the senders that the file names")
	}
	if job.to, err = c.hub.Resolve(in.VHost, in.Destination); err != nil {
		return nil, invalid("destination", err)
	}
	if !job.to.IsQueue() {
		return nil, invalid("destination", fmt.Errorf("%s holds no messages; name a queue or a subscription", job.to))
	}
	if in.ReplaceOnly {
		job.replaced = &replacements{byName: map[string]*replacement{}, byID: map[string]*replacement{}}
	}
	conn, err := c.connect(in.VHost)
	if err != nil {
		return nil, err
	}
	job.session = conn.Session(0)
	if job.spool, err = newSpool(c.hub.Data); err != nil {
		conn.Close()
		return nil, nothingImported(err)
	}
	return job, nil
}

func (job *importJob) close() {
	job.spool.close()
	job.session.Conn().Close()
}

func (job *importJob) checkRoom() error {
	if job.replaced != nil {
		return job.session.CheckRoom(job.to, 0, 0, job.spool.size)
	}
	return job.session.CheckRoom(job.to, job.spool.count, job.spool.bodies, job.spool.size)
}

// receive checks and spools the file.
func (job *importJob) receive(file iter.Seq2[archive.Entry, error]) error {
	checked := int64(0)
	for entry, err := range file {
		if err != nil {
			return err
		}
		entry.Message.Destination = job.to
		if err := cmp.Or(job.session.CheckImport(*entry.Message), job.replaced.add(entry)); err != nil {
			return &archive.Fault{Line: entry.Line, Err: err}
		}
		if err := job.spool.add(entry.Line, entry.Message); err != nil {
			return err
		}
		if job.spool.size-checked >= roomCheckEvery {
			if err := job.checkRoom(); err != nil {
				return err
			}
			checked = job.spool.size
		}
	}
	return nil
}

// run adds all of the messages or none.
func (job *importJob) run(ctx context.Context, progress func(done, total int)) (api.MessagesChanged, error) {
	if err := cmp.Or(job.replaced.find(ctx, job.session, job.to), job.checkRoom(), ctx.Err()); err != nil {
		return api.MessagesChanged{}, nothingImported(err)
	}
	result := api.MessagesChanged{Messages: job.spool.count, Bytes: job.spool.bodies, DryRun: job.dryRun}
	if job.dryRun {
		return result, nil
	}
	adding, unsynced := job.session.BeginImport(), 0
	defer adding.Rollback()
	if err := job.spool.each(func(index, line int, m *message.Message) error {
		if err := adding.Add(m, job.replaced.id(index)); err != nil {
			return &archive.Fault{Line: line, Err: err}
		}
		progress(index+1, job.spool.count)
		unsynced += len(m.Body) + perMessage
		if unsynced < syncEvery {
			return nil
		}
		unsynced = 0
		return job.session.Conn().Sync()
	}); err != nil {
		return api.MessagesChanged{}, nothingImported(err)
	}
	switch err := adding.Commit(); {
	case broker.CodeOf(err) == broker.Unavailable:
		return api.MessagesChanged{}, huma.NewError(statusOf(err), err.Error())
	case err != nil:
		return api.MessagesChanged{}, nothingImported(err)
	}
	return result, nil
}
