package gateway_test

import (
	"testing"

	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/integration/hubtest"
)

type boardSettings struct {
	endpoint.Settings `yaml:",inline"`
	Colour            string `yaml:"colour"`
}

func (*boardSettings) NewSink(distribution.Env) (distribution.Sink, error) { return new(board), nil }

func TestTheEmbeddingPagesConfigurationsFitItsOptions(t *testing.T) {
	for _, text := range hubtest.Blocks(t, "embedding.md", "yml") {
		if _, err := gateway.Parse("sluice.yaml", []byte(text), gateway.Options{
			Data:  t.TempDir(),
			Sinks: []distribution.Scheme{{Names: []string{"board"}, New: func() distribution.Config { return new(boardSettings) }}},
			Steps: []step.Kind{{Name: "suffix", New: func() step.Settings { return new(suffix) }}},
		}); err != nil {
			t.Error(err)
		}
	}
}
