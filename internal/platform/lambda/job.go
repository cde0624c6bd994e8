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

// windDown is the time reserved after the scheduler's run. Up to four round trips
// follow the run, and each waits a second if the store is unavailable.
const windDown = 5 * time.Second

// StartHealthJob runs the scheduler on each invocation. It does not return.
func StartHealthJob() {
	lambda.Start((&instance{noRoutes: true, log: app.NewLogger(slog.LevelInfo)}).runScheduler)
}

// metrics are the result of a run. The stack's alarms watch them.
type metrics struct {
	Runs             int
	StoreUnavailable int
	// ConfigBroken is also set for a variable or a secret that keeps the job from starting.
	ConfigBroken int
	// checkCounts is nil if the run could not read the store, since a zero would clear an alarm.
	*checkCounts
}

type checkCounts struct {
	Checks             int
	FailedChecks       int
	UnhealthyUpstreams int
	DegradedUpstreams  int
}

// runScheduler makes the checks that are due within a minute, which is AWS's shortest schedule.
func (i *instance) runScheduler(ctx context.Context) (m metrics, err error) {
	defer func() {
		if errors.Is(err, fleet.ErrStoreUnavailable) {
			m.StoreUnavailable = 1
		}
		err = errors.Join(err, m.publish())
	}()
	a, err := i.beginInvocation(ctx)
	if err != nil {
		if !errors.Is(err, fleet.ErrStoreUnavailable) {
			m.ConfigBroken = 1
		}
		return m, err
	}
	defer i.endInvocation(ctx, a)

	// Checks still running near the function's time limit are cancelled, and left for the next run.
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline)
	left -= min(left/2, windDown)
	working, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	work, _ := a.RunScheduler(working, health.For(min(time.Minute, left))) // the report below shows whether the store works

	report := a.Report(ctx)
	m.Runs = 1
	if report.Config.Status != "ok" {
		m.ConfigBroken = 1
	}
	if report.Store.Status != "ok" || report.Scheduler.Status != "running" { // a full Redis can be read, but refuses the scheduler's heartbeat
		return m, fleet.ErrStoreUnavailable
	}
	m.checkCounts = &checkCounts{work.Checked, work.Failed, report.Totals.Unhealthy, report.Totals.Degraded}
	return m, nil
}

// publish writes the metrics in CloudWatch's embedded format, which needs no permission and no request.
func (m metrics) publish() error {
	names := `{"Name":"Runs"},{"Name":"StoreUnavailable"},{"Name":"ConfigBroken"}`
	if m.checkCounts != nil {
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
