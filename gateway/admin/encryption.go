package admin

import (
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/httpapi"
)

type reencryptInput struct {
	httpapi.InVHost
	WithProgress
	Key string `query:"key" maxLength:"40" doc:"The name of a key for the encrypted messages whose destination no longer has one. By default they stay as they are."`
}

func registerEncryption(routes huma.API) {
	registerJSON(routes, route("count-encryption", "GET /encryption", "List the encryption keys, and count the messages that need each by reading them all"),
		func(ctx context.Context, o *manage.Operator, in *httpapi.InVHost) (api.Encryption, error) {
			return o.Encryption(ctx, in.VHost)
		})
	reencrypt := route("reencrypt", "POST /encryption/reencrypt", "Store each message under the key that its destination now has",
		"Messages keep their ids and their order, and traffic goes on. The journal is then rewritten, which erases all older copies.",
		"In the answer, left counts the messages that cannot be decrypted.")
	register(routes, answersWithProgress(routes, reencrypt), func(_ context.Context, o *manage.Operator, in *reencryptInput) (*huma.StreamResponse, error) {
		job, err := o.Reencrypt(in.VHost, in.Key)
		return in.run(job), err
	})
}
