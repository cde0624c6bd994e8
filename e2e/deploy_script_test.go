package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/lambdatest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/testkit"
)

const (
	firstCallers     = `callers: {default: {key: "the-first-key-of-the-stack"}}`
	noUpstreams      = "\nmcpServers: {}\n"
	deployableConfig = firstCallers + noUpstreams
)

// awsAccount is the state of testdata/aws, which stands in for the aws command.
type awsAccount struct {
	t   *testing.T
	dir string
}

// newAWSAccount returns an account whose stack will lead to the built function, with this config.
func newAWSAccount(t *testing.T, config string) awsAccount {
	t.Helper()
	for _, program := range []string{"make", "bash", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			testkit.Skip(t, program+" is not on PATH")
		}
	}
	a := awsAccount{t, t.TempDir()}
	a.write("url", deploy(t, lambdatest.REST, config, "BREAKWATER_VIEWER_TOKEN=viewer", "BREAKWATER_ALLOW_ANONYMOUS=").open(1))
	for name, text := range map[string]string{"ViewerTokenSecret": "viewer", "ConfigSecret": deployableConfig, "lambda.zip": "1", "healthjob.zip": "2", "calls": ""} {
		a.write(name, text)
	}
	return a
}

func (a awsAccount) write(name, text string) (path string) {
	path = filepath.Join(a.dir, name)
	require.NoError(a.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (a awsAccount) read(name string) string { return readFile(a.t, filepath.Join(a.dir, name)) }

// deploy runs `make deploy`, without building the zips.
func (a awsAccount) deploy(variables ...string) (string, error) {
	testdata, err := filepath.Abs("testdata")
	require.NoError(a.t, err)
	command := exec.CommandContext(a.t.Context(), "make", append([]string{"-C", "..", "-o", "package", "deploy", "BUCKET=b"}, variables...)...)
	command.Env = append(os.Environ(), "PATH="+testdata+":"+os.Getenv("PATH"), "AWS_STATE="+a.dir, "ZIPS="+a.dir, "RETRIES=0", "no_proxy=*", "MAKEFLAGS=",
		"CI_KEY=a-key-that-only-this-shell-has", "BREAKWATER_ALLOW_ANONYMOUS=true")
	out, err := command.CombinedOutput()
	return string(out), err
}

func (a awsAccount) fails(want string, variables ...string) {
	a.t.Helper()
	out, err := a.deploy(variables...)
	require.Error(a.t, err, out)
	require.Contains(a.t, out, want)
}

func (a awsAccount) succeeds(variables ...string) {
	a.t.Helper()
	out, err := a.deploy(variables...)
	require.NoError(a.t, err, out)
	require.Contains(a.t, out, "works.")
}

func TestDeployChangesNothingForAConfigThatAFunctionCannotUse(t *testing.T) {
	t.Parallel()
	a := newAWSAccount(t, deployableConfig)
	with := func(upstream string) string { return firstCallers + "\nmcpServers: {docs: {" + upstream + "}}" }
	for config, want := range map[string]string{
		with("ulr: x"): `did you mean "url"`,
		`callers: {ci: {key: "${CI_KEY}"}}` + noUpstreams: "CI_KEY",
		"mcpServers: {}": "anyone could call",
		with("url: 'https://docs', ca: " + a.write("ca.pem", nettest.NewCertificate(t).Cert)): "write the PEM text itself",
		with("url: 'http://localhost:8080'"):                                                  "on this machine",
		"{mcpServers: {}, " + firstCallers + "}":                                              "not valid JSON",
		with("command: sh"):                                                                   "cannot run stdio",
		deployableConfig + "\n#" + strings.Repeat("x", 64<<10):                                "64 KB",
	} {
		a.fails(want, "CONFIG="+a.write("mcp.yaml", config))
	}
	a.fails("no parameter AlarmMail", "PARAMS=AlarmMail=ops@example.com")
	a.fails("leave out CONFIG", "PARAMS=ConfigObject=b/mcp.yaml", "CONFIG="+a.write("mcp.yaml", deployableConfig))
	require.NotRegexp(t, `(?m)^(cp|deploy|put-secret-value)$`, a.read("calls"))
}

func TestDeployCanBeRunAgainAndPassesSecretsUnchanged(t *testing.T) {
	t.Parallel()
	a := newAWSAccount(t, deployableConfig)
	refusal := a.write("refuse", "Cache: no capacity in this zone")
	a.fails("no capacity in this zone")
	require.NoError(t, os.Remove(refusal))

	const sentinel, awkward = `RedisUrl=redis://:pa$$w$(id)@h?master_name=m&addr=b:1`, `AlarmEmail=a'b"c\d $HOME`
	a.succeeds("PARAMS="+sentinel+" AllowedOrigins='https://a, https://b'", "PARAMS_FILE="+a.write("params", "\ufeff# mail\r\n"+awkward+"\r\n\r\nRedisMode=sentinel"))
	require.Contains(t, a.read("calls"), strings.Join([]string{sentinel, "AllowedOrigins=https://a, https://b", awkward, "RedisMode=sentinel\n"}, "\n"))

	a.write("reset", "what CloudFormation has put there")
	a.succeeds()
	require.Equal(t, deployableConfig, a.read("ConfigSecret"))

	throttled := a.write("CallerKeySecret.previous.error", "ThrottlingException")
	a.fails("ThrottlingException")
	require.NoError(t, os.Remove(throttled))
	a.write("CallerKeySecret.previous", "the-first-key-of-the-stack")
	a.write("CallerKeySecret", "the-second-key-&-the-last")
	a.succeeds()
	require.Equal(t, `callers: {default: {key: "the-second-key-&-the-last"}}`+noUpstreams, a.read("ConfigSecret"))

	a.succeeds("CONFIG=" + a.write("mcp.yaml", deployableConfig))
	require.Equal(t, deployableConfig, a.read("ConfigSecret"))
}

func TestDeployFailsIfTheGatewayDoesNotWork(t *testing.T) {
	t.Parallel()
	newAWSAccount(t, "mcpServers: {}").fails("a line of the log")
	newAWSAccount(t, `callers: {a: {key: the-first-key-of-the-stack}, b: {key: "${UNSET}"}}`+noUpstreams).fails("UNSET")
}
