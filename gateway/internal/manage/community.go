package manage

import (
	"context"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/channels"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/naming"
)

// AskCommunity carries out one request about members and channels. arguments is a JSON object, or empty.
func (o *Operator) AskCommunity(ctx context.Context, vhost, verb string, arguments []byte) (reply channels.Answer, _ error) {
	if len(arguments) == 0 {
		arguments = []byte("{}")
	}
	r, err := community.ParseRequest(arguments)
	if err != nil {
		return reply, errorf(Invalid, "%v", err)
	}
	if r.Request != "" && r.Request != verb {
		return reply, errorf(Invalid, "request: this route is for %s", verb)
	}
	r.Request = verb
	err = o.inSession(vhost, func(session *broker.Session) (err error) {
		reply, err = channels.Request(ctx, session, r)
		return err
	})
	// What members do is only logged, or they could push administrators' changes out of the record.
	changed := reply.Result != "" || reply.Records != nil && r.Action != "status"
	if err == nil && changed && o.User.Admin() {
		names := slices.DeleteFunc([]string{r.Channel, r.Alliance, r.Member, r.Subject}, func(name string) bool { return name == "" })
		o.recordChange(verb, naming.DefaultHost, strings.Join(names, " "), r.Action)
	}
	return reply, err
}
