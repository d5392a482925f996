package steps

import (
	"cmp"
	"log/slog"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

// A ChannelDecoder decodes the settings in requests about channels, and opens their steps.
type ChannelDecoder struct{ Log *slog.Logger }

// ChannelSettings implements channels.Parser. The caller closes the steps.
func (c ChannelDecoder) ChannelSettings(channel string, stored, patch []byte, maxSize int64, mayScript bool) (merged []byte, settings policy.Settings, err error) {
	merged, own, err := spec.DecodeOwnerSettings(stored, patch, mayScript)
	if err != nil {
		return nil, settings, err
	}
	owner := spec.ChannelStepOwner(channel)
	opened, err := NewRegistry(c.Log).Open(map[spec.StepOwner]*spec.StepList{owner: cmp.Or(own.Steps, new(spec.StepList))}, maxSize)
	if err != nil {
		return nil, settings, err
	}
	return merged, policy.Settings{Steps: opened.Of(owner), Encrypt: own.Encrypt}, nil
}

// Keep implements channels.Parser.
func (ChannelDecoder) Keep(text []byte) (policy.Keep, error) { return spec.DecodeKeep(text) }
