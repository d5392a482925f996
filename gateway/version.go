package gateway

import (
	"runtime/debug"
	"slices"
)

const modulePath = "github.com/sluicemq/sluice"

// version is set by the linker for packages and images, whose source may have no
// repository from which the go command could tell.
var version string

// Version returns the version of Sluice in this program, as the linker or the go
// command recorded it, or "devel".
func Version() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range slices.Concat(build.Deps, []*debug.Module{&build.Main}) {
			if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}
