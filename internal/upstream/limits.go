package upstream

import (
	"context"
	"fmt"
	"time"
)

// WithTimeout bounds ctx by the named setting, for which zero is no limit. A timeout counts against the upstream.
func WithTimeout(ctx context.Context, limit time.Duration, setting string) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, Overdue(limit, setting))
}

// Overdue is the error for an answer that has not come within a setting's limit.
func Overdue(limit time.Duration, setting string) error {
	return TimedOut(fmt.Sprintf("did not answer within %v (%s)", limit, setting))
}

// BestEffort returns a short context for a message that no client waits for, such as a
// cancellation. Send it before the response ends, because Lambda then freezes the process.
func BestEffort(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
}
