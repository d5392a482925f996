package admin

import (
	"context"
	"fmt"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

func registerApply(routes huma.API) {
	operation := route("apply-definitions", "POST /definitions", "Make, replace and remove many definitions, all or none",
		fmt.Sprintf("The items may refer to each other, in any order. A batch may have %d items and %d MiB, and %d passwords that are not hashed.",
			catalog.MaxBatch, manage.MaxBatchSize>>20, catalog.MaxBatchPasswords))
	registerJSON(routes, placed(onAnyNode, operation), func(ctx context.Context, o *manage.Operator, in *httpapi.InVHost) (api.Applied, error) {
		return o.ApplyDefinitions(in.VHost, callOf(ctx).Body())
	})
	// The operation reads the body itself, so that only an administrator can make the hub hold one this large.
	document := routes.OpenAPI()
	items := document.Components.Schemas.Schema(reflect.TypeFor[[]api.DefinitionEdit](), true, "")
	withBody := *document.Paths["/definitions"].Post
	withBody.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{"application/json": {Schema: items}}}
	document.Paths["/definitions"].Post = &withBody
}
