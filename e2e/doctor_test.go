package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/oauthtest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// doctorCase is an upstream, with a pattern for the last line that the doctor prints about it.
type doctorCase struct{ name, keys, lastLine string }

// doctorConfig returns the variable that configures the upstreams.
func doctorConfig(cases []doctorCase) string {
	var entries []string
	for _, c := range cases {
		entries = append(entries, fmt.Sprintf("%s: {%s}", c.name, c.keys))
	}
	return "BREAKWATER_CONFIG=mcpServers: {" + strings.Join(entries, ", ") + "}"
}

func TestDoctorSaysWhereEachUpstreamFails(t *testing.T) {
	t.Parallel()
	certificate := nettest.NewCertificate(t)
	secure := mcptest.NewTLSServer(t, &tls.Config{Certificates: []tls.Certificate{certificate.Pair}})
	scripted := func(name string, script func(*mcptest.Exchange)) string {
		server := mcptest.NewServer(t)
		server.On(name, script)
		return server.URL
	}
	cases := []doctorCase{
		{"fine", fmt.Sprintf("url: %q, ca: %q", secure.URL, certificate.Cert), `✓ listing +tools: 2`},
		{"unset", `url: "${NO_SUCH_VARIABLE}"`, `✗ config .*NO_SUCH_VARIABLE`},
		{"stdio", fmt.Sprintf("command: stdioserver, env: {PATH: %q}", filepath.Dir(stdioServer.path(t))), `✓ listing +tools: 3`},
		{"absent", "command: ./nope", `✗ config .*cannot be run`},
		{"dying", "command: sh, args: [-c, 'echo it needs a variable >&2; exit 3']", `✗ era .*exit status 3, after saying: it needs a variable`},
		{"nameless", `url: "http://a..b/mcp"`, `✗ DNS .*no such host`}, // no resolver is asked about such a name
		{"down", "url: 'http://" + nettest.Reserve(t) + "'", `✗ connect .*refused`},
		{"untrusted", "url: '" + secure.URL + "'", `✗ TLS .*give it as ca`},
		{"locked", "url: '" + scripted(mcptest.Everything, mcptest.Status(http.StatusUnauthorized)) + "'", "✗ sign-in .*breakwater login locked"},
		{"website", "url: '" + scripted(mcptest.Everything, mcptest.Status(http.StatusNotFound)) + "'", `✗ era .*404`},
	}
	// Only the run with the hung upstream has a short timeout, since that limit applies to every step.
	hung := []doctorCase{{"hung", "url: '" + scripted("tools/list", (*mcptest.Exchange).Hang) + "'", `✗ listing .*--timeout`}}
	for store, said := range map[string]string{redistest.Start(t).URL: "✓ Redis", "redis://" + nettest.Reserve(t): "✗ Redis"} {
		for timeout, cases := range map[string][]doctorCase{testkit.WaitLimit.String(): cases, "2s": hung} {
			doctor := breakwater.start(t, []string{doctorConfig(cases), "BREAKWATER_REDIS_URL=" + store}, "doctor", "--timeout", timeout)
			require.Equal(t, 1, doctor.Wait())
			require.True(t, strings.HasPrefix(doctor.Output.String(), said))
			for _, c := range cases {
				require.Regexp(t, `\n`+c.name+`\n(✓.*\n)*`+c.lastLine+`.*\n(\n|$)`, doctor.Output.String())
			}
		}
	}
	require.Zero(t, breakwater.start(t, []string{doctorConfig(cases)}, "doctor", "fine").Wait())
	require.Zero(t, secure.Sessions())
}

func TestDoctorWarnsOfALowDescriptorLimit(t *testing.T) {
	t.Parallel()
	env := []string{doctorConfig([]doctorCase{{name: "docs", keys: "url: " + mcptest.NewServer(t).URL}})}
	doctor := testkit.Start(t, env, "sh", "-c", `ulimit -n 1024 && exec "$0" doctor`, breakwater.path(t))
	require.Zero(t, doctor.Wait())
	require.Regexp(t, `Descriptors .*only 1024 file descriptors.*ulimit -n`, doctor.Output.String())
}

func TestDoctorTriesTheSignInProvider(t *testing.T) {
	t.Parallel()
	for issuer, want := range map[string]string{
		oauthtest.StartProvider(t, time.Now).URL: `✓ Sign-in .*redirect URI https://gateway.example/oauth/sso/callback`,
		"http://" + nettest.Reserve(t):           `✗ Sign-in .*metadata of sso.issuer cannot be read`,
	} {
		config := fmt.Sprintf("BREAKWATER_CONFIG=mcpServers: {}\nsso: {issuer: %q, client_id: c, groups: {staff: {}}}", issuer)
		doctor := testkit.Start(t, []string{config, "BREAKWATER_PUBLIC_URL=https://gateway.example", "BREAKWATER_SECRET_KEY=" + secret.NewKey()}, breakwater.path(t), "doctor")
		require.Equal(t, strings.HasPrefix(want, "✓"), doctor.Wait() == 0)
		require.Regexp(t, want, doctor.Output.String())
	}
}

func TestDoctorTriesEachReplica(t *testing.T) {
	t.Parallel()
	up, down := mcptest.NewServer(t).URL, "http://"+nettest.Reserve(t)
	config := doctorConfig([]doctorCase{{name: "docs", keys: fmt.Sprintf("url: %q, replicas: [%q]", up, down)}})
	for _, store := range []string{redistest.Start(t).URL, ""} {
		doctor := breakwater.start(t, []string{config, "BREAKWATER_REDIS_URL=" + store}, "doctor")
		require.Equal(t, 1, doctor.Wait())
		require.Regexp(t, `(?s)docs at `+up+`\n.*✓ listing.*docs at `+down+`\n.*✗ connect`, doctor.Output.String())
	}
}

func TestDoctorWithoutAConfigSaysHowToGiveOne(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"doctor"}, {"doctor", "docs"}} {
		doctor := breakwater.start(t, nil, args...)
		require.Equal(t, len(args) == 1, doctor.Wait() == 0)
		require.Contains(t, doctor.Output.String(), "--config, or set BREAKWATER_CONFIG")
	}
}
