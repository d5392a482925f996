package peer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/refusal"
)

// callTimeout bounds a call from one node to another.
const callTimeout = 15 * time.Second

// A Method is one kind of request that a node makes of another. Declare it once, Handle it
// on every node, and Call it. Both types travel as JSON.
//
// Nodes of different releases meet during an upgrade, so a name and its types are a promise:
// fields may be added, and any other change needs a new name.
//
// Give a new method a name such as "hub.keys", of up to 16 bytes, which is a service with one
// stream for each call. A name such as "POST /peer/change" is a route on the nodes' HTTP service.
type Method[Request, Reply any] string

// Call asks a node and waits for its reply. The node may be this one. A broker's refusal keeps its
// code, and no answer is refusal.Unavailable. After an error the request may have had its
// effect, unless NotSent says otherwise.
func (m Method[Request, Reply]) Call(ctx context.Context, n *Network, node string, request Request) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if m.isRoute() {
		reply, err = m.callRoute(ctx, n, node, request)
	} else {
		reply, err = m.callService(ctx, n.Dial, node, request)
	}
	if _, silent := errors.AsType[noAnswer](err); !silent {
		return reply, err
	}
	unavailable := &refusal.Error{Code: refusal.Unavailable, Text: fmt.Sprintf("node %s has not answered: %v", node, err)}
	if NotSent(err) {
		return reply, notSent{unavailable}
	}
	return reply, unavailable
}

// CallAddress is Call for a node that is known only by its address. It keeps the error
// of dialling, such as ErrOtherSecret. The method must be a service.
func (m Method[Request, Reply]) CallAddress(ctx context.Context, p *Port, address string, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return m.callService(ctx, p.Dial, address, request)
}

// Handle has do answer the calls that reach this node, each on a goroutine of its own.
func (m Method[Request, Reply]) Handle(n *Network, do func(Request) (Reply, error)) {
	if m.isRoute() {
		n.routes.HandleFunc(string(m), func(w http.ResponseWriter, r *http.Request) { m.answerRoute(w, r, do) })
	} else {
		n.Handle(string(m), func(conn net.Conn) { m.Answer(conn, do) })
	}
}

func (m Method[Request, Reply]) isRoute() bool { return strings.Contains(string(m), " /") }

// noAnswer is a failure of the connection, as opposed to an error that the other node has sent.
type noAnswer struct{ error }

func (e noAnswer) Unwrap() error { return e.error }

type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

// NotSent reports whether a request has certainly had no effect, so that it is safe to repeat.
func NotSent(err error) bool {
	_, is := errors.AsType[notSent](err)
	return is
}

// An outcome is the answer on a service's stream.
type outcome[Reply any] struct {
	Reply Reply        `json:"reply"`
	Error string       `json:"error,omitempty"`
	Code  refusal.Code `json:"code,omitempty"`
}

type dialFunc func(ctx context.Context, to, service string) (net.Conn, error)

func (m Method[Request, Reply]) callService(ctx context.Context, dial dialFunc, to string, request Request) (Reply, error) {
	var o outcome[Reply]
	conn, err := dial(ctx, to, string(m))
	if err != nil {
		return o.Reply, noAnswer{notSent{err}}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = json.NewEncoder(conn).Encode(request)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&o)
	}
	if err != nil {
		return o.Reply, noAnswer{err}
	}
	return o.Reply, remoteError(o.Code, o.Error)
}

func remoteError(code refusal.Code, text string) error {
	switch {
	case code != 0:
		return &refusal.Error{Code: code, Text: text}
	case text != "":
		return errors.New(text)
	}
	return nil
}

// Answer serves the one call on a service's stream. Use it in place of Handle
// when there is more to do once the caller has its reply.
func (m Method[Request, Reply]) Answer(conn net.Conn, do func(Request) (Reply, error)) {
	conn.SetDeadline(time.Now().Add(callTimeout))
	var request Request
	if json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	reply, err := do(request)
	o := outcome[Reply]{Reply: reply, Code: refusal.CodeOf(err)}
	if err != nil {
		o.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(o) // the caller finds out
}
