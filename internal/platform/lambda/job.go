package lambda

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-lambda-go/lambdacontext"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/fleet"
)

// windDown is the time kept for after a pass. Up to four round trips follow it, and each waits a second for a store that is away.
const windDown = 5 * time.Second

// StartHealthJob runs the scheduled pass on each invocation. It does not return.
func StartHealthJob() {
	lambda.Start((&instance{noRoutes: true, log: app.NewLogger(slog.LevelInfo)}).runPass)
}

// metrics are the result of a run. The stack's alarms are on them.
type metrics struct {
	Runs             int
	StoreUnavailable int
	// findings is nil if the run could not tell, since a zero would clear an alarm.
	*findings
}

type findings struct {
	Checks             int
	FailedChecks       int
	UnhealthyUpstreams int
	DegradedUpstreams  int
}

// runPass works through what falls due within a minute, since AWS schedules nothing finer.
func (i *instance) runPass(ctx context.Context) (m metrics, err error) {
	defer func() {
		if errors.Is(err, fleet.ErrStoreUnavailable) {
			m.StoreUnavailable = 1
		}
		err = errors.Join(err, m.publish())
	}()
	a, err := i.wake(ctx)
	if err != nil {
		return m, err
	}
	defer i.rest(ctx, a)

	// Checks that are cut off by the function's time limit are handed back.
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	left -= min(left/2, windDown)
	working, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	work, _ := a.Pass(working, health.For(min(time.Minute, left))) // what counts is whether the store works in the end

	report := a.Report(ctx)
	m.Runs = 1
	if report.Store.Status != "ok" || report.Scheduler.Status != "running" { // a full Redis can be read, but takes no pulse
		return m, fleet.ErrStoreUnavailable
	}
	m.findings = &findings{work.Checked, work.Failed, report.Totals.Unhealthy, report.Totals.Degraded}
	return m, nil
}

// publish writes the metrics in CloudWatch's embedded format, which needs no permission and no request.
func (m metrics) publish() error {
	names := `{"Name":"Runs"},{"Name":"StoreUnavailable"}`
	if m.findings != nil {
		names += `,{"Name":"Checks"},{"Name":"FailedChecks"},{"Name":"UnhealthyUpstreams"},{"Name":"DegradedUpstreams"}`
	}
	declaration := `[{"Namespace":"Breakwater","Dimensions":[["Function"]],"Metrics":[` + names + `]}]`
	type envelope struct {
		Timestamp         int64
		CloudWatchMetrics json.RawMessage
	}
	return json.NewEncoder(os.Stdout).Encode(struct {
		AWS      envelope `json:"_aws"`
		Function string
		metrics
	}{envelope{time.Now().UnixMilli(), json.RawMessage(declaration)}, lambdacontext.FunctionName, m})
}
