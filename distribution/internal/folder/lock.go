package folder

import (
	"context"
	"sync"
)

// lockedNames holds a channel for each name from its Stat until its Rename, so that two connections, of one flow
// or of two, cannot both find the name free.
var lockedNames sync.Map

func lockName(ctx context.Context, name string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := lockedNames.LoadOrStore(name, mine)
		if !taken {
			return func() {
				lockedNames.Delete(name)
				close(mine)
			}, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
