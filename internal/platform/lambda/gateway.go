package lambda

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
)

// initTime is less than the 10 s that Lambda gives a function to start.
const initTime = 8 * time.Second

// StartGateway serves invocations from front doors. It does not return.
func StartGateway() {
	i := &instance{log: app.NewLogger(slog.LevelInfo)}
	ctx, cancel := context.WithTimeout(context.Background(), initTime)
	_, _ = i.wake(ctx) // the first invocation tries again
	cancel()
	lambda.Start(adapter{handler: i, streams: config.LambdaStreams(), log: i.log}.invoke)
}

func (i *instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a, err := i.wake(r.Context())
	if err != nil {
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the gateway cannot start; its log says why", http.StatusServiceUnavailable)
		return
	}
	defer i.rest(r.Context(), a)
	a.ServeHTTP(w, r)
}
