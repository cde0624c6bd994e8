package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

const scheduledEvent = `{"source":"aws.events","detail-type":"Scheduled Event"}`

// runJob returns the job's result, or its error.
func runJob(job *lambdatest.Function) (result gjson.Result) {
	if err := job.Invoke([]byte(scheduledEvent), func(r *lambdatest.Response) {
		payload, _ := io.ReadAll(r)
		result = gjson.ParseBytes(payload)
	}); err != nil {
		return gjson.Parse(fmt.Sprintf(`{"errorMessage":%q}`, err))
	}
	return result
}

func TestHealthJobReturnsEarlyWhenNothingWillFallDue(t *testing.T) {
	t.Parallel()
	redis, upstream := redistest.Start(t), mcptest.NewServer(t)
	redisProxy, url := redis.BehindProxy(t)
	job := healthjob.asFunction(t, "BREAKWATER_REDIS_URL="+url,
		fmt.Sprintf("BREAKWATER_CONFIG=mcpServers: {docs: {url: %q, health_check_interval: 5m}, bad: {url: '${UNSET}'}}", upstream.URL))

	// An invocation that took its whole minute would fail here.
	require.JSONEq(t, `[1,1,1,0]`, runJob(job).Get("[Runs,Checks,UnhealthyUpstreams,ConfigBroken]").Raw)
	require.JSONEq(t, `[1,0]`, runJob(job).Get("[Runs,Checks]").Raw)
	published := gjson.Parse(job.Await(`(?m)^(\{"_aws".*)$`))
	metrics := published.Get("_aws.CloudWatchMetrics.0.Metrics.#.Name").Array()
	require.NotEmpty(t, metrics)
	for _, metric := range metrics {
		require.Equal(t, gjson.Number, published.Get(metric.Str).Type, metric.Str)
	}
	alarms := 0
	for name, resource := range readStack(t).Resources {
		if resource.Properties.Namespace == "Breakwater" {
			alarms++
			require.Contains(t, published.Get("_aws").Raw, `"Name":"`+resource.Properties.MetricName+`"`, name)
		}
	}
	require.Positive(t, alarms)
	require.Equal(t, "test", published.Get("Function").Str)

	redisProxy.Cut()
	job.Timeout = 10 * time.Second
	require.Contains(t, runJob(job).Get("errorMessage").Str, "store is unavailable")
	require.NotContains(t, job.Await(`(?m)^(.*"StoreUnavailable":1.*)$`), "UnhealthyUpstreams")
}

func TestHealthJobReportsABrokenConfig(t *testing.T) {
	t.Parallel()
	for _, config := range []string{"mcpServers: [", "{mcpServers: {}, callers: {ci: {key: '${UNSET}'}}}"} {
		job := healthjob.asFunction(t, "BREAKWATER_REDIS_URL="+redistest.Start(t).URL, "BREAKWATER_CONFIG="+config)
		runJob(job)
		require.JSONEq(t, `[1,0]`, gjson.Get(job.Await(`(?m)^(\{"_aws".*)$`), "[ConfigBroken,StoreUnavailable]").Raw, config)
	}
}

func TestOverlappingHealthJobsKeepTheCadence(t *testing.T) {
	t.Parallel()
	redis, upstream := redistest.Start(t), mcptest.NewServer(t)
	pinged := make(chan time.Time, 100)
	upstream.On("ping", func(x *mcptest.Exchange) {
		pinged <- time.Now()
		x.Succeed()
	})
	const interval = 500 * time.Millisecond
	var runs []<-chan gjson.Result
	for range 2 {
		job := healthjob.asFunction(t, "BREAKWATER_REDIS_URL="+redis.URL,
			fmt.Sprintf("BREAKWATER_CONFIG=mcpServers: {docs: {url: %q, health_check_interval: %v}}", upstream.URL, interval))
		job.Timeout = 11 * time.Second
		runs = append(runs, testkit.Go(func() gjson.Result { return runJob(job) }))
	}
	for _, run := range runs {
		result := testkit.Receive(t, run)
		require.Equal(t, int64(1), result.Get("Runs").Int(), result.Raw)
	}
	require.Equal(t, 1, upstream.Count("initialize"))
	require.Greater(t, len(pinged), 2, "one invocation makes check after check")
	for last := <-pinged; len(pinged) > 0; {
		next := <-pinged
		require.GreaterOrEqual(t, next.Sub(last), interval, "no check is made twice")
		last = next
	}
}

func TestBothFunctionsRunUnderAWSsEmulator(t *testing.T) {
	t.Parallel()
	const emulator = "aws-lambda-rie"
	if _, err := exec.LookPath(emulator); err != nil {
		testkit.Skip(t, emulator+" is not on PATH")
	}
	upstream := mcptest.NewServer(t)
	d := deploy(t, lambdatest.BufferedURL, fmt.Sprintf("mcpServers: {docs: {url: %q, health_check_interval: 5m}}", upstream.URL))
	invoke := func(function program, event string) gjson.Result {
		frontEndAddress := nettest.Reserve(t)
		testkit.Start(t, d.env, emulator, "--runtime-interface-emulator-address", frontEndAddress, "--runtime-api-address", nettest.Reserve(t), function.path(t))
		nettest.Await(t, frontEndAddress)
		return mcptest.NewClient(t, "http://"+frontEndAddress+"/2015-03-31/functions/function/invocations").Post(event).Get("@this")
	}
	require.Equal(t, int64(1), invoke(healthjob, scheduledEvent).Get("Checks").Int())

	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/health/docs", nil)
	request.Header.Set("Authorization", "Bearer t")
	require.Contains(t, invoke(bootstrap, string(d.frontEnd.Event(request))).Get("body").Str, "Connected (2 tools)")
}

func TestHealthJobOutlastsABriefOutageOfRedis(t *testing.T) {
	t.Parallel()
	redis, upstream := redistest.Start(t), mcptest.NewServer(t)
	redisProxy, url := redis.BehindProxy(t)
	job := healthjob.asFunction(t, "BREAKWATER_REDIS_URL="+url,
		fmt.Sprintf("BREAKWATER_CONFIG=mcpServers: {docs: {url: %q, health_check_interval: 500ms}}", upstream.URL))
	job.Timeout = 14 * time.Second
	run := testkit.Go(func() gjson.Result { return runJob(job) })
	testkit.Until(t, "the job has made a check", func() bool { return upstream.Count("ping") > 0 })
	redisProxy.Cut()
	job.Await("Redis does not answer")
	redisProxy.Restore()
	require.Equal(t, int64(1), testkit.Receive(t, run).Get("Runs").Int())
	require.Contains(t, job.Output.String(), "Redis is back")
}
