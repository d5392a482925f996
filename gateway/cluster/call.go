package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/sluicemq/sluice/core/broker"
)

// callTime bounds a call from one node to another.
const callTime = 15 * time.Second

type outcome[Reply any] struct {
	Reply Reply       `json:"reply"`
	Error string      `json:"error,omitempty"`
	Code  broker.Code `json:"code,omitempty"`
}

// Call makes one request of a service that a node serves with Answer. The node may
// be this one. A broker's refusal keeps its code.
func Call[Reply, Request any](ctx context.Context, n *Node, node, service string, request Request) (Reply, error) {
	reply, err := call[Reply](ctx, func(ctx context.Context) (net.Conn, error) { return n.Dial(ctx, node, service) }, request)
	if silence, ok := errors.AsType[noAnswer](err); ok {
		err = &broker.Error{Code: broker.Unavailable, Text: fmt.Sprintf("node %s has not answered: %v", node, silence.error)}
	}
	return reply, err
}

type noAnswer struct{ error }

func (e noAnswer) Unwrap() error { return e.error }

func call[Reply, Request any](ctx context.Context, dial func(context.Context) (net.Conn, error), request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	var o outcome[Reply]
	conn, err := dial(ctx)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		if err = json.NewEncoder(conn).Encode(request); err == nil {
			err = json.NewDecoder(conn).Decode(&o)
		}
	}
	switch {
	case err != nil:
		return o.Reply, noAnswer{err}
	case o.Code != 0:
		return o.Reply, &broker.Error{Code: o.Code, Text: o.Error}
	case o.Error != "":
		return o.Reply, errors.New(o.Error)
	}
	return o.Reply, nil
}

// Answer serves one Call.
func Answer[Reply, Request any](conn net.Conn, do func(Request) (Reply, error)) {
	conn.SetDeadline(time.Now().Add(callTime))
	var request Request
	if json.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	reply, err := do(request)
	o := outcome[Reply]{Reply: reply, Code: broker.CodeOf(err)}
	if err != nil {
		o.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(o) // the caller finds out
}
