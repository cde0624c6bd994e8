package fleet

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/clock"
)

// stallTimeout is how long OutlastStall keeps trying.
const stallTimeout = 5 * time.Second

// OutlastStall repeats an operation while the store is unavailable, for up to 5 s, even if ctx has ended.
// It is for a write that must not be lost, or a read whose caller cannot come back later.
func OutlastStall(ctx context.Context, operation func() error) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stallTimeout)
	defer cancel()
	_ = clock.Poll(ctx, func() bool { // after the timeout, err says more
		err = operation()
		return !errors.Is(err, ErrStoreUnavailable)
	})
	return err
}
