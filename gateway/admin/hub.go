package admin

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluicemq/sluice/internal/api"
)

type document struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func bytesOf(mediaType, description string) map[string]*huma.Response {
	return map[string]*huma.Response{"200": {
		Description: description,
		Content:     map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}},
	}}
}

func (s *Server) registerHub(routes huma.API) {
	huma.Register(routes, huma.Operation{OperationID: "whoami", Method: http.MethodGet, Path: "/whoami", Summary: "Show the caller's name and role"}, whoami)
	show(routes, "list-changes", "/changes", "List the latest administrative changes, newest first", s.listChanges)
	show(routes, "get-log-level", "/log-level", "Show the log level", func(c *call, _ *struct{}) (api.LogLevel, error) {
		return api.LogLevel{Level: strings.ToLower(c.hub.Level.Level().String())}, nil
	})
	manage(routes, huma.Operation{
		OperationID: "set-log-level", Method: http.MethodPut, Path: "/log-level", Summary: "Change the log level, until the next reload or start",
	}, func(c *call, in *answer[api.LogLevel]) (*answer[api.LogLevel], error) {
		if err := c.hub.Level.UnmarshalText([]byte(in.Body.Level)); err != nil {
			return nil, invalid("level", err)
		}
		s.record(c, "change", "", "log level", in.Body.Level)
		return in, nil
	})
	manage(routes, huma.Operation{
		OperationID: "reload", Method: http.MethodPost, Path: "/reload", Summary: "Read the configuration file again",
		Description: "Clients stay connected. A file with faults leaves the running configuration alone.",
	}, func(c *call, _ *struct{}) (*struct{}, error) {
		err := c.hub.Control.ReloadFile()
		if err == nil {
			s.record(c, "reload", "", "", "")
		}
		return nil, err
	})
	manage(routes, huma.Operation{
		OperationID: "export-configuration", Method: http.MethodGet, Path: "/configuration", Summary: "Export all definitions as a configuration file",
		Description: "Each secret is written as an environment variable.", Responses: bytesOf("application/yaml", "The file"),
	}, func(c *call, _ *struct{}) (*document, error) {
		text, err := c.hub.Control.Export()
		return &document{"application/yaml", text}, err
	})
	manage(routes, huma.Operation{
		OperationID: "backup", Method: http.MethodGet, Path: "/backup", Summary: "Download a backup, for sluice restore",
		Description: "A backup that fails ends in a broken connection.", Responses: bytesOf("application/octet-stream", "The backup"),
	}, s.backUp)
}

func whoami(ctx context.Context, _ *struct{}) (*answer[api.Identity], error) {
	c := callOf(ctx)
	identity := api.Identity{User: c.user.Name(), Admin: c.user.Admin(), Monitor: c.user.Monitor(), VHosts: []string{}}
	if c.hub.Cluster != nil {
		identity.Node = c.hub.Cluster.Name()
	}
	for _, name := range c.hub.Definitions.VHosts() {
		if c.user.Monitor() || c.user.CanEnter(name) {
			identity.VHosts = append(identity.VHosts, name)
		}
	}
	return &answer[api.Identity]{identity}, nil
}

func (s *Server) backUp(c *call, _ *struct{}) (*huma.StreamResponse, error) {
	if err := c.needEveryMessage(); err != nil {
		return nil, err
	}
	return &huma.StreamResponse{Body: func(ctx huma.Context) {
		_, w := humago.Unwrap(ctx)
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="sluice.backup"`)
		// Before it starts, so that one which is broken off is on record too.
		s.record(c, "backup", "", "", "")
		if err := c.hub.Control.Backup(steadyAnswer{w, c}); err != nil {
			s.log.Error("the backup failed", "error", err)
			panic(http.ErrAbortHandler)
		}
	}}, nil
}
