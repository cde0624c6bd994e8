package lambda

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
)

// initTime is less than the 10 s that Lambda gives a function to start.
const initTime = 8 * time.Second

// StartGateway serves invocations from front ends. It does not return.
func StartGateway() {
	i := &instance{log: app.NewLogger(slog.LevelInfo)}
	ctx, cancel := context.WithTimeout(context.Background(), initTime)
	_, _ = i.beginInvocation(ctx) // if this fails, the first invocation tries again
	cancel()
	lambda.Start(adapter{handler: i, streams: config.LambdaStreams(), log: i.log}.invoke)
}

// instance is the gateway in a process that is frozen between invocations.
type instance struct {
	// noRoutes is as in app.Options.
	noRoutes bool
	log      *slog.Logger

	mu  sync.Mutex
	app *app.App
	// idleSince has no monotonic reading, since that clock may stand still in a freeze.
	idleSince time.Time
}

func (i *instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a, err := i.beginInvocation(r.Context())
	if err != nil {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the gateway cannot start; its log says why", http.StatusServiceUnavailable)
		return
	}
	defer i.endInvocation(r.Context(), a)
	a.ServeHTTP(w, r)
}

// beginInvocation returns the gateway, started or resumed. A failed start is tried again
// on each invocation, so that the function recovers if Redis was unavailable at first.
func (i *instance) beginInvocation(ctx context.Context) (*app.App, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.app != nil {
		i.app.Thaw(ctx, time.Since(i.idleSince))
		return i.app, nil
	}
	o, err := app.OptionsFromEnvironment(ctx)
	if err == nil {
		o.Settings.Lambda, o.NoRoutes = true, i.noRoutes
		i.app, err = app.New(ctx, o)
	}
	if err != nil {
		i.log.Error("the gateway cannot start", "error", err)
	}
	i.idleSince = time.Now().Round(0)
	return i.app, err
}

// endInvocation finishes all pending writes before the process is frozen.
func (i *instance) endInvocation(ctx context.Context, a *app.App) {
	a.Flush(ctx)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.idleSince = time.Now().Round(0)
}
