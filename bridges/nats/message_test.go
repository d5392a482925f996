package nats

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/sluicemq/sluice/distribution/sinktest"
)

func TestAScheduleCrossesInNeitherDirection(t *testing.T) {
	if h := headerOf(sinktest.Message("", "AMQ_SCHEDULED_DELAY", "5", "kept", "yes")); h.Get("AMQ_SCHEDULED_DELAY") != "" || h.Get("kept") != "yes" {
		t.Errorf("the headers are %v", h)
	}
	if m := messageOf(nats.Header{"scheduleDate": {"5"}, "kept": {"yes"}}, nil); len(m.Properties) != 1 {
		t.Errorf("the properties are %v", m.Properties)
	}
}
