package broker

import (
	"slices"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/message"
)

// closesLoop returns a test for the queues in which a dead letter has died since it was last
// sent or rejected. Nobody is handling it, so it would circle for ever.
func closesLoop(m *message.Message) func(*Queue) bool {
	died := annotation.Of(m).Died
	return func(q *Queue) bool { return slices.Contains(died, q.Name) }
}
