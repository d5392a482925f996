//go:build interop

package stomp_test

import (
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestRabbitMQDoesTheSame(t *testing.T) { rabbitMQCases.run(t, hubtest.RabbitMQ(t)) }

func TestActiveMQDoesTheSame(t *testing.T) { activeMQCases.run(t, hubtest.ActiveMQ(t)) }
