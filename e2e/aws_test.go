package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/awstest"
	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

const secretARN = "arn:aws:secretsmanager:eu-west-1:000000000000:secret:"

func TestFunctionReadsItsConfigAndSecretsFromAWS(t *testing.T) {
	t.Parallel()
	aws, upstream := awstest.Start(t), mcptest.NewServer(t)
	for _, source := range []string{"s3://bucket/dir/mcp.json", secretARN + "config"} {
		d := deploy(t, lambdatest.REST, source, aws.Env()...)
		d.env = append(d.env, "BREAKWATER_ADMIN_TOKEN="+secretARN+"admin", "BREAKWATER_REDIS_URL="+secretARN+"redis")
		aws.Contents.Store(secretARN+"admin", "t")
		aws.Contents.Store(secretARN+"redis", d.redis.URL)

		function := bootstrap.asFunction(t, d.env...)
		base := d.frontEnd.Open(t, function)
		client := mcptest.NewClient(t, base+"/mcp/docs")
		client.Call("write").Refused(http.StatusServiceUnavailable, "cannot start")
		require.Contains(t, function.Output.String(), "read "+source)
		require.Contains(t, function.Output.String(), readStack(t).Resources["FailedStarts"].Properties.FilterPattern, "the alarm counts this line")

		aws.Contents.Store(source, docsAt(upstream.URL))
		client.Call("write").Result()
		admin(t, base).OK("GET /admin/upstreams")
	}
}

func TestConfigInS3IsReloaded(t *testing.T) {
	t.Parallel()
	aws := awstest.Start(t)
	const source = "s3://bucket/mcp.yaml"
	aws.Contents.Store(source, "mcpServers:")
	gateway := serve(t, redistest.Start(t), source, aws.Env()...)
	aws.Contents.Store(source, "mcpServers:\n  docs:\n    ulr: x")
	gateway.Signal(syscall.SIGHUP)
	gateway.Await(source + `:3: unknown key`)
}

func TestUpstreamsBehindIAM(t *testing.T) {
	t.Parallel()
	aws, upstream := awstest.Start(t), mcptest.NewServer(t)
	const role = "arn:aws:iam::000000000000:role/"
	aws.Contents.Store(role+"caller", "")
	upstream.On(mcptest.Everything, func(x *mcptest.Exchange) {
		if signer := awstest.Signer(x.R, x.Body); x.Name == "whoami" || signer == "" {
			x.Result(fmt.Sprintf(`{"signer":%q}`, signer))
		} else {
			x.Succeed()
		}
	})
	config := fmt.Sprintf(`defaults: {url: "%s?b=1&a=x y", headers: {X-Team: a}, failure_threshold: 1}
mcpServers:
  own: {aws_sigv4: {service: lambda}}
  role: {aws_sigv4: {service: execute-api, role: %[2]scaller}}
  far: {aws_sigv4: {service: lambda, region: us-east-2}}
  later: {aws_sigv4: {service: lambda, role: %[2]slater}}
  refused: {aws_sigv4: {service: lambda, role: %[2]sother}}`, upstream.URL, role)
	base := deploy(t, lambdatest.REST, config, aws.Env()...).open(1)
	for name, want := range map[string]string{"own": "OWN eu-west-1 lambda", "role": "ROLE eu-west-1 execute-api", "far": "OWN us-east-2 lambda"} {
		client := mcptest.NewClient(t, base+"/mcp/"+name)
		require.Equal(t, want, client.Call("whoami").Result().Get("signer").Str)
		require.Equal(t, want, client.Open(mcptest.Legacy).Call("whoami").Result().Get("signer").Str)
	}
	for range 2 {
		mcptest.NewClient(t, base+"/mcp/refused").Call("whoami").Failed("misconfigured", "no")
	}
	aws.Contents.Store(role+"later", awstest.Unavailable)
	mcptest.NewClient(t, base+"/mcp/later").Call("whoami").Failed("unreachable", "no")
	aws.Contents.Store(role+"later", "")
	mcptest.NewClient(t, base+"/mcp/later").Call("whoami").Result()
}

func TestRedisWithIAMTokensThatExpire(t *testing.T) {
	t.Parallel()
	cache, upstream := awstest.StartCache(t), mcptest.NewServer(t)
	env := slices.Clip(append(awstest.Start(t).Env(), anyPort, "BREAKWATER_CONFIG="+docsAt(upstream.URL), "BREAKWATER_REDIS_URL="+cache.URL, "BREAKWATER_REDIS_IAM_CACHE="+awstest.CacheARN))
	client := mcptest.NewClient(t, breakwater.start(t, env, "serve").Await(listeningLog)+"/mcp/docs")
	for range 2 {
		cache.Expire()
		testkit.Until(t, "a session can be stored", func() bool { return client.Post(mcptest.InitializeRequest(mcptest.Legacy)).Status == http.StatusOK })
		client.Open(mcptest.Legacy).Call("write").Result()
	}

	for setting, want := range map[string]string{
		"AWS_SECRET_ACCESS_KEY=wrong":     "WRONGPASS",
		"BREAKWATER_REDIS_IAM_CACHE=team": "must be the ARN",
		"BREAKWATER_REDIS_URL=" + strings.Replace(cache.URL, awstest.CacheUser+"@", "", 1): "has to name the user",
	} {
		refused := breakwater.start(t, append(env, setting), "serve")
		require.Equal(t, 1, refused.Wait())
		require.Contains(t, refused.Output.String(), want)
		require.NotContains(t, refused.Output.String(), "X-Amz-Signature")
	}
}
