package admin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/distribution/download"
)

type copyInput struct {
	InVHost
	ID   string `path:"id" doc:"The copy_id property of the message that points to the copy."`
	Flow string `query:"flow" required:"true" doc:"The download flow that made it."`
}

func registerCopies(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "get-copy", Method: http.MethodGet, Path: "/copies/{id}",
		Summary:     "Fetch a file that a download flow has copied",
		Description: "For users who may read the flow's destination. A Range header resumes a transfer.",
		Responses: map[string]*huma.Response{"200": {
			Description: "The file",
			Content:     map[string]*huma.MediaType{"application/octet-stream": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}},
		}},
	}, getCopy)
	huma.Register(routes, huma.Operation{
		OperationID: "delete-copy", Method: http.MethodDelete, Path: "/copies/{id}",
		Summary: "Delete a file that a download flow has copied",
	}, func(ctx context.Context, in *copyInput) (*struct{}, error) {
		copies, err := callOf(ctx).copies(in)
		if err != nil {
			return nil, err
		}
		return nil, in.problem(copies.Remove(in.ID))
	})
}

func (c *call) copies(in *copyInput) (*download.Copies, error) {
	i := slices.IndexFunc(c.hub.Flows, func(f Flow) bool { return f.VHost == in.VHost && f.Name == in.Flow && f.Copies != nil })
	if i < 0 {
		return nil, huma.Error404NotFound(fmt.Sprintf("there is no download flow %q in the virtual host %q", in.Flow, in.VHost))
	}
	copies := c.hub.Flows[i].Copies
	if !c.user.Can(access.Read, in.VHost, copies.Destination) {
		return nil, huma.Error403Forbidden(fmt.Sprintf("the copies of flow %q are for the users who may read its destination", in.Flow))
	}
	return copies, nil
}

func (in *copyInput) problem(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return huma.Error404NotFound(fmt.Sprintf("flow %q has no such copy; it has been deleted, or was older than keep", in.Flow))
	}
	return err
}

func getCopy(ctx context.Context, in *copyInput) (*huma.StreamResponse, error) {
	c := callOf(ctx)
	copies, err := c.copies(in)
	if err != nil {
		return nil, err
	}
	file, err := copies.Open(in.ID)
	if err != nil {
		return nil, in.problem(err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		defer file.Close()
		r, w := humago.Unwrap(ctx)
		// A browser must never show a stranger's file as a page of this origin.
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": info.Name()}))
		http.ServeContent(steadyAnswer{w, c}, r, "", info.ModTime(), file)
	}}, nil
}
