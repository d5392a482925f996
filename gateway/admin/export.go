package admin

import (
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/archive"
)

const exportChunk = 64 << 10

type exportInput struct {
	MessageSearch
	Format string `query:"format" default:"jsonl" enum:"jsonl,weblogic" doc:"JSON Lines, or WebLogic's XML."`
}

func messageFiles() map[string]*huma.MediaType {
	content := map[string]*huma.MediaType{}
	for _, format := range archive.Formats {
		content[format.MediaType] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}
	}
	return content
}

func registerExport(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "export-messages", Method: http.MethodGet, Path: "/messages/export",
		Summary:     "Download messages as a file, and take none",
		Description: "If the export fails once it has begun, the connection is cut, so that a part is never taken for the whole.",
		Responses:   map[string]*huma.Response{"200": {Description: "OK", Content: messageFiles()}},
	}, func(ctx context.Context, in *exportInput) (*huma.StreamResponse, error) {
		search, err := in.resolve(ctx)
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			d := messageFile{call: callOf(ctx), w: w, format: archive.Formats[in.Format]}
			switch err := d.export(ctx, in.VHost, search); {
			case err != nil && d.begun:
				panic(http.ErrAbortHandler)
			case err != nil:
				writeProblem(w, problemOf(err))
			}
		}}, err
	})
}

// A messageFile is an export on its way out.
type messageFile struct {
	call   *call
	w      http.ResponseWriter
	format archive.Format
	begun  bool
}

func (d *messageFile) export(ctx context.Context, vhost string, search broker.Search) error {
	conn, err := callOf(ctx).connect(vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	chunk := []byte(d.format.Start)
	for f, err := range conn.Session(0).Scan(ctx, search) {
		if err != nil {
			return err
		}
		if f.Withheld != nil {
			return f.Withheld // an import would take it for an empty message
		}
		if chunk = d.format.Append(chunk, archive.Entry{Message: &f.Message, ID: strconv.FormatUint(f.ID, 10)}); len(chunk) >= exportChunk {
			if err := d.write(chunk); err != nil {
				return err
			}
			chunk = chunk[:0]
		}
	}
	return d.write(append(chunk, d.format.End...))
}

func (d *messageFile) write(chunk []byte) error {
	if !d.begun {
		d.w.Header().Set("Content-Type", d.format.MediaType)
		d.w.Header().Set("Content-Disposition", "attachment; filename=messages."+d.format.Extension)
		d.begun = true
	}
	return d.call.writeNow(d.w, chunk)
}
