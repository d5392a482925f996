package disk

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/internal/clock"
)

// scrubRate is how many bytes a second a check in the background reads.
const scrubRate = 4 << 20

// PaceScrub waits after a check in the background has read that many bytes. It fails if ctx has ended.
func PaceScrub(ctx context.Context, size int) error {
	clock.Sleep(ctx, time.Duration(size)*time.Second/scrubRate)
	return ctx.Err()
}
