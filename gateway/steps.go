package gateway

import (
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/transform"
	"github.com/sluicemq/sluice/core/step/validate"
)

// stepKinds lists the keys that a step may have.
func stepKinds() []step.Kind {
	return []step.Kind{
		validate.Kind,
		transform.Kind,
	}
}
