//go:build interop

package faults

import (
	"io"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// This has the tag only because it lasts ten seconds.
func TestAClientThatNeverLogsInIsClosed(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, "")
	resident, silent := login(t, hub), map[string]*client{}
	for _, listener := range []string{"stomp", "amqp", "native", "http"} {
		silent[listener] = dial(t, hub.Addr(listener))
	}
	for listener, c := range silent {
		if _, err := io.Copy(io.Discard, c); err != nil {
			t.Errorf("%s: %v", listener, err)
		}
	}
	resident.send("/queue/a", "still here")
}

// The byte starts a TLS handshake, which the port leaves to the storage engine, and its time limit too.
func TestAStrangerWhoPosesAsAReplicaIsClosed(t *testing.T) {
	t.Parallel()
	stranger := dial(t, hubtest.StartCluster(t, 3, "").Nodes[0].Addr("cluster"))
	_, err := stranger.Write([]byte{0x16})
	hubtest.Must(t, err)
	_, err = io.Copy(io.Discard, stranger)
	hubtest.Must(t, err)
}
