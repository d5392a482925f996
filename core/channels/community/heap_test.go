package community_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/channels"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/vhosts"
)

// A hoarder is a step that takes memory, and the clerk who gives it to every channel. It
// neither touches what it takes nor gives it back, so the machine need not supply any.
type hoarder struct {
	channels.Parser
	takes int
	hoard [][]byte
}

func (h *hoarder) ChannelSettings(_ string, _, patch []byte, _ int64, _ bool) ([]byte, policy.Settings, error) {
	return patch, policy.Settings{Steps: pipeline.Chain{{Name: "hoarder", Step: h, Timeout: 10 * time.Second}}}, nil
}

func (h *hoarder) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	runtime.GC()
	time.Sleep(time.Second)
	h.hoard = append(h.hoard, make([]byte, h.takes))
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(50 * time.Millisecond):
		return step.Pass(m)
	}
}

func TestAnOwnersStepIsEndedOnceTheHeapHasGrownTooMuch(t *testing.T) {
	const (
		size   = 1 << 20
		limit  = 512<<20 + 32*size
		margin = 4 << 20 // for what the hub allocates meanwhile
	)
	synctest.Test(t, func(t *testing.T) {
		greedy := new(hoarder)
		town := &channels.Config{Config: community.Config{Members: map[string]community.Listing{"guest": {}}}}
		hub := brokertest.New(t, policy.Config{Hosts: map[string]policy.HostConfig{"/": {Namespace: town}}}, func(o *vhosts.Options) { o.Namespace = channels.New(greedy) })
		conn, err := hub.Connect(broker.ConnOptions{User: hub.Users.Lookup("guest")})
		if err != nil {
			t.Fatal(err)
		}
		owner := conn.Session(0)
		for _, r := range []community.Request{
			{Request: "create", Arguments: community.Arguments{Channel: "news"}},
			{Request: "configure", Arguments: community.Arguments{Channel: "news", Settings: []byte("{}")}},
		} {
			if _, err := channels.Request(t.Context(), owner, r); err != nil {
				t.Fatal(err)
			}
		}
		post := func(takes int) error {
			greedy.takes = takes
			_, err := owner.Send(&message.Message{Destination: community.Topic("news"), Body: make([]byte, size)})
			return err
		}
		if err := post(limit + margin); err == nil || !strings.Contains(err.Error(), "too much memory") {
			t.Errorf("past the limit: %v", err)
		}
		if err := post(limit - margin); err != nil {
			t.Errorf("below the limit: %v", err)
		}
	})
}
