package gateway

import (
	"context"
	"slices"
)

// wasHost reports whether the hub has ever had a virtual host of that name. Its journal outlasts its removal.
func (h *Hub) wasHost(ctx context.Context, name string) (bool, error) {
	if h.cluster != nil {
		return h.cluster.HasJournal(ctx, name)
	}
	return slices.Contains(h.store.Hosts(), name), nil
}
