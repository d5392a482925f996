package gateway

import (
	"runtime/debug"
	"slices"
)

const modulePath = "github.com/sluicemq/sluice"

// Version returns the version of Sluice in this program, as the go command
// recorded it, or "devel".
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range slices.Concat(build.Deps, []*debug.Module{&build.Main}) {
			if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}
