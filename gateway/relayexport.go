package gateway

import (
	"bytes"
	"context"
	"encoding/gob"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	// Its reply is a broker.Declarations in gob, which keeps the types of arguments as JSON would not.
	declarationsMethod peer.Method[declarationsRequest, []byte] = "hub.declarations"
	// declarationsPatience is how long an export waits for each virtual host's node.
	declarationsPatience = 10 * time.Second
)

type declarationsRequest struct {
	VHost string
	Users map[string]bool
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
			declared, err = h.fetchDeclarations(ctx, node, declarationsRequest{vhost, users})
		}
		return err
	})
	if err != nil {
		return declared, spec.Errorf(spec.Unavailable, "no node can say what clients have made in the virtual host %q: %v", vhost, err)
	}
	return declared, nil
}

func (h *Hub) fetchDeclarations(ctx context.Context, node string, request declarationsRequest) (declared broker.Declarations, _ error) {
	encoded, err := declarationsMethod.Call(ctx, h.cluster.Network(), node, request)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&declared)
	}
	return declared, err
}

func (h *Hub) serveDeclarations(request declarationsRequest) ([]byte, error) {
	declared, err := h.broker.Declarations(request.VHost, request.Users)
	var encoded bytes.Buffer
	if err == nil {
		err = gob.NewEncoder(&encoded).Encode(declared)
	}
	return encoded.Bytes(), err
}
