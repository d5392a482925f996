package folder

import (
	"context"
	"sync"
)

// claimed holds a channel for each name between its Stat and its Rename, so that
// two connections, of one flow or of two, do not both find it free.
var claimed sync.Map

func claim(ctx context.Context, name string) (release func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := claimed.LoadOrStore(name, mine)
		if !taken {
			return func() {
				claimed.Delete(name)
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
