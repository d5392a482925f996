//go:build interop

package rabbitapi

import (
	"errors"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// readsBack compares what rabbit-hole has read with what it has written, as Terraform and the topology operator do.
func readsBack[T any](t *testing.T, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		hubtest.Must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("it reads back otherwise:\n%s", diff)
		}
	}
}

func TestRabbitHoleReadsBackWhatItAdministers(t *testing.T) {
	hub := hubtest.Start(t, "")
	client, err := rabbithole.NewClient(hub.URL(""), "guest", "guest")
	hubtest.Must(t, err)
	done := func(response *http.Response, err error) {
		t.Helper()
		hubtest.Must(t, err)
		response.Body.Close()
	}
	const vhost, user = "rabbit/hole", "app"
	readsBack(t, &rabbithole.WhoamiInfo{Name: "guest", Tags: rabbithole.UserTags{"administrator"}})(client.Whoami())

	done(client.PutVhost(vhost, rabbithole.VhostSettings{Description: "text", Tags: rabbithole.VhostTags{"a", "b"}, DefaultQueueType: "quorum"}))
	shown, err := client.GetVhost(vhost)
	hubtest.Must(t, err)
	readsBack(t, rabbithole.VhostSettings{Description: "text", Tags: rabbithole.VhostTags{"a", "b"}, DefaultQueueType: "quorum"})(
		rabbithole.VhostSettings{Description: shown.Description, Tags: shown.Tags, DefaultQueueType: shown.DefaultQueueType}, nil)

	info := rabbithole.UserInfo{
		Name: user, Tags: rabbithole.UserTags{"policymaker", "management"},
		PasswordHash: rabbithole.Base64EncodedSaltedPasswordHashSHA512("secret"), HashingAlgorithm: rabbithole.HashingAlgorithmSHA512,
	}
	done(client.PutUser(user, rabbithole.UserSettings{Tags: info.Tags, PasswordHash: info.PasswordHash, HashingAlgorithm: info.HashingAlgorithm}))
	readsBack(t, &info)(client.GetUser(user))
	readsBack(t, []rabbithole.UserInfo{info})(client.ListUsersWithoutPermissions())
	must(t, hub, call{method: "GET", path: "whoami", login: "app:secret"})

	done(client.UpdatePermissionsIn(vhost, user, rabbithole.Permissions{Configure: "^(?!amq)", Write: ".*"}))
	readsBack(t, rabbithole.PermissionInfo{User: user, Vhost: vhost, Configure: "^(?!amq)", Write: ".*"})(client.GetPermissionsIn(vhost, user))
	done(client.UpdateTopicPermissionsIn(vhost, user, rabbithole.TopicPermissions{Exchange: "amq.topic", Write: "^{username}"}))
	readsBack(t, []rabbithole.TopicPermissionInfo{{User: user, Vhost: vhost, Exchange: "amq.topic", Write: "^{username}"}})(client.ListTopicPermissions())

	policy := rabbithole.Policy{Vhost: vhost, Name: "p", Pattern: "^a", ApplyTo: "queues", Priority: 2, Definition: rabbithole.PolicyDefinition{"expires": 1e5}}
	done(client.PutPolicy(vhost, policy.Name, policy))
	readsBack(t, []rabbithole.Policy{policy})(client.ListPoliciesIn(vhost))
	operator := rabbithole.OperatorPolicy(policy)
	done(client.PutOperatorPolicy(vhost, operator.Name, operator))
	readsBack(t, &operator)(client.GetOperatorPolicy(vhost, operator.Name))

	done(client.PutVhostLimits(vhost, rabbithole.VhostLimitsValues{"max-queues": 9}))
	readsBack(t, []rabbithole.VhostLimitsInfo{{Vhost: vhost, Value: rabbithole.VhostLimitsValues{"max-queues": 9}}})(client.GetVhostLimits(vhost))
	done(client.PutUserLimits(user, rabbithole.UserLimitsValues{"max-channels": 4}))
	readsBack(t, []rabbithole.UserLimitsInfo{{User: user, Value: rabbithole.UserLimitsValues{"max-channels": 4}}})(client.GetAllUserLimits())

	// Nothing listens there, and a shovel that cannot connect is still accepted.
	far := rabbithole.URISet{"amqp://app:secret@" + hubtest.FreeAddr(t) + "/%2f"}
	shovel := rabbithole.ShovelDefinition{
		SourceURI: far, SourceQueue: "from", DestinationURI: far, DestinationQueue: "to",
		AckMode: "on-confirm", AddForwardHeaders: true, DeleteAfter: "never", ReconnectDelay: 5,
	}
	done(client.DeclareShovel(vhost, "s", shovel))
	readsBack(t, &rabbithole.ShovelInfo{Name: "s", Vhost: vhost, Component: "shovel", Definition: shovel})(client.GetShovel(vhost, "s"))
	hubtest.Eventually(t, "the shovel to fail", func() bool {
		states, err := client.ListShovelStatus(vhost)
		hubtest.Must(t, err)
		return states[0].State == "terminated"
	})

	done(client.PutGlobalParameter("g", []string{"a"}))
	readsBack(t, &rabbithole.GlobalRuntimeParameter{Name: "g", Value: []any{"a"}})(client.GetGlobalParameter("g"))
	done(client.SetClusterName(rabbithole.ClusterName{Name: "shop"}))
	readsBack(t, &rabbithole.ClusterName{Name: "shop"})(client.GetClusterName())

	done(client.PutVhost("copy", rabbithole.VhostSettings{}))
	done(client.UploadVhostDefinitions(&rabbithole.ExportedDefinitions{Queues: &[]rabbithole.QueueInfo{{Name: "q", Durable: true}}}, "copy"))
	exported, err := client.ListDefinitions()
	hubtest.Must(t, err)
	hubtest.Contains(t, toJSON(exported), `"name":"q"`, `"component":"shovel"`)

	if _, err := client.PutFederationUpstream(vhost, "u", rabbithole.FederationDefinition{Uri: far}); err == nil {
		t.Error("federation is accepted")
	} else {
		hubtest.Contains(t, err.Error(), "links")
	}
	hubtest.Must(t, client.DeleteAllRuntimeParameters())
	readsBack(t, []rabbithole.RuntimeParameter{})(client.ListRuntimeParameters())
	done(client.DeleteVhost(vhost))
	done(client.DeleteUser(user))
	_, err = client.GetUser(user)
	if !errors.Is(err, rabbithole.ErrorResponse{StatusCode: http.StatusNotFound, Message: "Object Not Found", Reason: "Not Found"}) {
		t.Errorf("a deleted user gives %v", err)
	}
}
