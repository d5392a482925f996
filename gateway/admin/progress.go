package admin

import (
	"encoding/json"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluicemq/sluice/internal/api"
)

const progressEvery = 250 * time.Millisecond

// WithProgress is embedded in the input of the routes that can take long.
type WithProgress struct {
	Progress bool `query:"progress" doc:"Answer with JSON Lines that say how far the work has come. The last line has the result or the error."`
}

// longWork tells progress how far it has come, which never blocks.
type longWork func(progress func(done, total int)) (api.MessagesChanged, error)

// longResponses describes what WithProgress.answer sends.
func longResponses(routes huma.API) map[string]*huma.Response {
	schemas := routes.OpenAPI().Components.Schemas
	return map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{
		"application/json": {Schema: schemas.Schema(reflect.TypeFor[api.MessagesChanged](), true, "")},
		api.JSONLines:      {Schema: schemas.Schema(reflect.TypeFor[api.Progress](), true, "")},
	}}}
}

// answer runs the work beside the writing, so that a slow reader cannot hold it up.
// Work that fails before the first line still gets its proper status.
func (in WithProgress) answer(work longWork) *huma.StreamResponse {
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		_, w := humago.Unwrap(ctx)
		var done, total atomic.Int64
		var result api.MessagesChanged
		ended := make(chan error)
		go func() {
			var err error
			result, err = work(func(d, t int) { done.Store(int64(d)); total.Store(int64(t)) })
			ended <- err
		}()
		var ticks <-chan time.Time
		if in.Progress {
			ticks = time.Tick(progressEvery)
		}
		for begun := false; ; begun = true {
			select {
			case <-ticks:
				writeLine(w, api.JSONLines, api.Progress{Done: int(done.Load()), Total: int(total.Load())})
				continue
			case err := <-ended:
				last := api.Progress{Done: int(done.Load()), Total: int(total.Load()), Result: &result}
				switch {
				case err != nil && !begun:
					_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout))
					writeProblem(w, problemOf(err))
				case err != nil:
					last.Result, last.Error = nil, err.Error()
					fallthrough
				case in.Progress:
					writeLine(w, api.JSONLines, last)
				default:
					writeLine(w, "application/json", result)
				}
			}
			return
		}
	}}
}

// writeLine ignores errors, of which only the client could be told.
func writeLine[T api.Progress | api.MessagesChanged](w http.ResponseWriter, mediaType string, line T) {
	control := http.NewResponseController(w)
	w.Header().Set("Content-Type", mediaType)
	_ = control.SetWriteDeadline(time.Now().Add(answerTimeout))
	_ = json.NewEncoder(w).Encode(line)
	_ = control.Flush()
}
