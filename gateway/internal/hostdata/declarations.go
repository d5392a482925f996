package hostdata

import (
	"bytes"
	"context"
	"encoding/gob"
	"time"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/protocols/relay"
)

const (
	// Its reply is a policy.Declarations in gob, which keeps the types of arguments as JSON would not.
	declarationsMethod peer.Method[declarationsRequest, []byte] = "hub.declarations"
	// declarationsTimeout is how long an export waits for each virtual host's node.
	declarationsTimeout = 10 * time.Second
)

type declarationsRequest struct {
	VHost string
	Users map[string]bool
}

// Declarations asks the node that serves a virtual host, which alone knows what clients have made there.
func (r *Reader) Declarations(vhost string, users map[string]bool) (declared policy.Declarations, err error) {
	if r.Cluster == nil {
		return r.Core.Declarations(vhost, users)
	}
	ctx, cancel := context.WithTimeout(r.life, declarationsTimeout)
	defer cancel()
	err = relay.TryServingNode(ctx, r.Cluster, vhost, func(node string) (err error) {
		if node == r.Cluster.Name() {
			declared, err = r.Core.Declarations(vhost, users)
		} else {
			declared, err = r.fetchDeclarations(ctx, node, declarationsRequest{vhost, users})
		}
		return err
	})
	if err != nil {
		return declared, spec.Errorf(spec.Unavailable, "no node can say what clients have made in the virtual host %q: %v", vhost, err)
	}
	return declared, nil
}

func (r *Reader) fetchDeclarations(ctx context.Context, node string, request declarationsRequest) (declared policy.Declarations, _ error) {
	encoded, err := declarationsMethod.Call(ctx, r.Cluster.Network(), node, request)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&declared)
	}
	return declared, err
}

func (r *Reader) serveDeclarations(request declarationsRequest) ([]byte, error) {
	declared, err := r.Core.Declarations(request.VHost, request.Users)
	var encoded bytes.Buffer
	if err == nil {
		err = gob.NewEncoder(&encoded).Encode(declared)
	}
	return encoded.Bytes(), err
}
