package topology

import (
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
)

// Hashes reports whether the exchange picks one binding by a hash.
func (x *Exchange) Hashes() bool { return x.hashes }

// HashInput returns what such an exchange hashes.
func (x *Exchange) HashInput() route.HashInput { return x.hashInput }

// makeRouter gives an exchange an empty router of its kind.
func (x *Exchange) makeRouter() {
	x.hashes = x.Kind.Hashes()
	if !x.hashes {
		x.router = route.New[*Binding](x.Kind)
		return
	}
	x.hashInput, _ = x.readHashInput() // it was checked when the exchange was declared or configured
	x.router = route.NewHash(x.Kind, (*Binding).hashName)
}

// hashName decides which keys a binding gets, so it never changes.
func (b *Binding) hashName() string {
	to := b.To()
	return to.Exchange + "\x00" + to.Key
}

// readHashInput reads the arguments. As in RabbitMQ, they mean something only to a consistent hash.
func (x *Exchange) readHashInput() (in route.HashInput, _ error) {
	if x.Kind != route.ConsistentHash {
		return in, nil
	}
	r := policy.ArgumentReader{Given: x.Arguments}
	var hasHeader, hasProperty bool
	in.Header, hasHeader = r.Text(route.HashHeaderArgument)
	in.Property, hasProperty = r.Text(route.HashPropertyArgument)
	switch err := in.Validate(); {
	case r.Fault != nil:
		return in, r.Fault
	case err != nil:
		return in, refusal.New(refusal.Invalid, "%v", err)
	case hasHeader && in.Header == "", hasProperty && in.Property == "":
		return in, refusal.New(refusal.Invalid, "hash-header and hash-property cannot be empty; leave them out to hash the routing key")
	}
	return in, nil
}

func (x *Exchange) setHashArguments(in route.HashInput) {
	if in.Header != "" {
		x.Arguments.Set(route.HashHeaderArgument, message.String(in.Header))
	}
	if in.Property != "" {
		x.Arguments.Set(route.HashPropertyArgument, message.String(in.Property))
	}
}
