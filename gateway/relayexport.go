package gateway

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	declarationsService = "declarations.1"
	// declarationsPatience is how long an export waits for each virtual host's node.
	declarationsPatience = 10 * time.Second
)

type declarationsRequest struct {
	VHost string
	Users map[string]bool
}

type declarationsAnswer struct {
	Declarations broker.Declarations
	Fault        string
}

// declarations asks the node that serves a virtual host, which alone knows what clients have made there.
func (h *Hub) declarations(vhost string, users map[string]bool) (declared broker.Declarations, err error) {
	if h.peers == nil {
		return h.broker.Declarations(vhost, users)
	}
	ctx, cancel := context.WithTimeout(h.serving, declarationsPatience)
	defer cancel()
	err = relay.TryServingNode(ctx, h.peers, vhost, func(node string) (err error) {
		if node == h.peers.Name() {
			declared, err = h.broker.Declarations(vhost, users)
		} else {
			declared, err = h.borrowDeclarations(ctx, node, declarationsRequest{vhost, users})
		}
		return err
	})
	if err != nil {
		return declared, spec.Errorf(spec.Unavailable, "no node can say what clients have made in the virtual host %q: %v", vhost, err)
	}
	return declared, nil
}

func (h *Hub) borrowDeclarations(ctx context.Context, node string, request declarationsRequest) (broker.Declarations, error) {
	conn, err := h.peers.Dial(ctx, node, declarationsService)
	if err != nil {
		return broker.Declarations{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var answer declarationsAnswer
	if err = gob.NewEncoder(conn).Encode(request); err == nil {
		err = gob.NewDecoder(conn).Decode(&answer)
	}
	if answer.Fault != "" {
		err = errors.New(answer.Fault)
	}
	return answer.Declarations, err
}

func (h *Hub) lendDeclarations(conn net.Conn) {
	ctx, cancel := context.WithTimeout(h.serving, declarationsPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var request declarationsRequest
	if gob.NewDecoder(conn).Decode(&request) != nil {
		return
	}
	declared, err := h.broker.Declarations(request.VHost, request.Users)
	answer := declarationsAnswer{Declarations: declared}
	if err != nil {
		answer.Fault = err.Error()
	}
	_ = gob.NewEncoder(conn).Encode(answer) // the node that asked reports an answer that is cut short
}
