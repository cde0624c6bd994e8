package upstream

import (
	"context"
	"fmt"
	"time"
)

// Within bounds ctx by a setting, for which zero is no limit. The upstream is to blame if it passes.
func Within(ctx context.Context, limit time.Duration, setting string) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, Overdue(limit, setting))
}

// Overdue is the error for an answer that has not come within a setting's limit.
func Overdue(limit time.Duration, setting string) error {
	return TimedOut(fmt.Sprintf("did not answer within %v (%s)", limit, setting))
}

// Courtesy bounds a message that is sent for the upstream's benefit, after the
// outcome is settled. It has to be finished before the response is, since a
// Lambda function is frozen then.
func Courtesy(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 500*time.Millisecond)
}
