package admin

import (
	"encoding/json"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

const progressEvery = 250 * time.Millisecond

// WithProgress is embedded in the input of the routes that can take long.
type WithProgress struct {
	Progress bool `query:"progress" doc:"Answer with JSON Lines that say how far the work has come. The last line has the result or the error."`
}

// answersWithProgress returns an operation that describes what WithProgress.run sends.
func answersWithProgress(routes huma.API, operation huma.Operation) huma.Operation {
	schemas := routes.OpenAPI().Components.Schemas
	return answersWith(operation, "OK", map[string]*huma.MediaType{
		"application/json": {Schema: schemas.Schema(reflect.TypeFor[api.MessagesChanged](), true, "")},
		api.JSONLines:      {Schema: schemas.Schema(reflect.TypeFor[api.Progress](), true, "")},
	})
}

// run does the job on another goroutine than the writing, so that a slow reader cannot hold it up.
// A job that fails before the first line is answered with the status of its error.
func (in WithProgress) run(job manage.Job) *huma.StreamResponse {
	return stream(func(c *call) {
		var done, total atomic.Int64
		var result api.MessagesChanged
		var err error
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			result, err = job(c.Request.Context(), func(d, t int) { done.Store(int64(d)); total.Store(int64(t)) })
		}()
		progress := func() api.Progress { return api.Progress{Done: int(done.Load()), Total: int(total.Load())} }
		begun := in.reportUntil(ended, func() { writeLine(c, api.JSONLines, progress()) })
		last := progress()
		switch {
		case err != nil && !begun:
			httpapi.WriteProblem(c.Writer(), problemOf(err))
		case err != nil:
			last.Error = err.Error()
			writeLine(c, api.JSONLines, last)
		case in.Progress:
			last.Result = &result
			writeLine(c, api.JSONLines, last)
		default:
			writeLine(c, "application/json", result)
		}
	})
}

// reportUntil calls report at intervals, if the client has asked for that, until ended is closed.
func (in WithProgress) reportUntil(ended <-chan struct{}, report func()) (reported bool) {
	var ticks <-chan time.Time
	if in.Progress {
		ticks = time.Tick(progressEvery)
	}
	for {
		select {
		case <-ended:
			return reported
		case <-ticks:
			report()
			reported = true
		}
	}
}

func writeLine[T api.Progress | api.MessagesChanged](c *call, mediaType string, value T) {
	c.Response.Header().Set("Content-Type", mediaType)
	line, _ := json.Marshal(value)     // text and numbers cannot fail
	_ = c.WriteNow(append(line, '\n')) // only the client could be told
}
