package gateway

import "github.com/sluicemq/sluice/core/step"

// stepKinds lists the keys that a step may have.
func stepKinds() []step.Kind {
	return []step.Kind{}
}
