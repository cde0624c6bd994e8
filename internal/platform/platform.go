// Package platform tells the request path what the place where it runs cannot do.
package platform

import (
	"context"
	"fmt"
)

// Platform is the limits on one request. The zero value is a server, which has none.
type Platform struct {
	// Function marks a process that is billed while a request is open and frozen
	// between requests. It keeps no idle stream, and holds no call for a later request.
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

// Cutoff is the cause with which to end a request that the gateway can no longer
// wait for, while its client still can.
type Cutoff struct {
	// When completes the sentence "The upstream had not answered ...".
	When   string
	Advice string
}

func (c *Cutoff) Error() string { return "no answer had come " + c.When }

// TooLarge is the error of a write that would make a response larger than its front door takes.
type TooLarge struct {
	FrontEnd string
	Limit    int
}

func (e *TooLarge) Error() string {
	return fmt.Sprintf("%s carries at most %d MB", e.FrontEnd, e.Limit/1e6)
}

// Rewinder is a response writer that has sent nothing yet, and so can take back what it was given.
type Rewinder interface {
	// Rewind keeps so many bytes of the body. With none, the status is open again too.
	Rewind(keep int)
}
