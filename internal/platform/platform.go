// Package platform tells the request path about the limits of where it runs: what
// a Lambda front end cannot do, and when the process is about to end.
package platform

import (
	"context"
	"fmt"
)

// Platform is the limits on one request. The zero value is a server, which has none.
type Platform struct {
	// Function marks a process that is billed while a request is open and frozen
	// between requests. It keeps no idle stream, and no call outlives its request.
	Function bool
	// Buffered marks a response that reaches the client only once it has ended,
	// so the client cannot answer a question that is in it.
	Buffered bool
}

type key struct{}

// With returns the context of a request on the platform.
func With(ctx context.Context, p Platform) context.Context { return context.WithValue(ctx, key{}, p) }

// Of returns the platform of a request.
func Of(ctx context.Context) Platform {
	p, _ := ctx.Value(key{}).(Platform)
	return p
}

// TooLarge is the error of a write that would make a response larger than the front end allows.
type TooLarge struct {
	FrontEnd string
	Limit    int
}

func (e *TooLarge) Error() string {
	return fmt.Sprintf("%s carries at most %d MB", e.FrontEnd, e.Limit/1e6)
}

// Rewinder is a response writer that has sent nothing yet, and so can take back what was written to it.
type Rewinder interface {
	// Rewind keeps the first bytes of the body. If it keeps none, the status can be set again too.
	Rewind(keep int)
}
