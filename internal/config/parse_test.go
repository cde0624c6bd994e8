package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"example.com/breakwater/internal/testing/nettest"
)

var testOrigin = Origin{Name: "mcp.conf", Dir: "testdata", Getenv: func(name string) (string, bool) {
	value, ok := map[string]string{"TOKEN": `se"cret ${X}`, "EMPTY": "", "WORD": "hunter2", "LINES": "a\nb"}[name]
	return value, ok
}}

const (
	sampleJSON = `{ // a comment
  "defaults": { "call_timeout": "1m", "failure_threshold": 9, "headers": { "X-Team": "007", "X-Both": "default" } },
  "mcpServers": {
    "docs": { "type": "http", "url": "https://docs.example.com/mcp", "failure_threshold": 0, "heal_sessions": false,
      "headers": { "authorization": "Bearer ${TOKEN}", "x-both": "${UNSET:-own}" }, },
  },
}`
	sampleYAML = `x-shared: &shared
  heal_sessions: false
defaults: {call_timeout: 1m, failure_threshold: 9, headers: {X-Team: 007, X-Both: default}}
mcpServers:
  docs:
    <<: *shared
    url: https://docs.example.com/mcp
    failure_threshold: 0
    headers:
      authorization: Bearer ${env:TOKEN}
      x-both: own
`
)

func TestEverySpellingMeansTheSame(t *testing.T) {
	want := NewUpstream("docs", "https://docs.example.com/mcp")
	want.CallTimeout, want.FailureThreshold, want.HealSessions = time.Minute, 0, false
	want.Headers = map[string]string{"Authorization": `Bearer se"cret ${X}`, "X-Team": "007", "X-Both": "own"}

	for _, document := range []string{sampleJSON, sampleYAML} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(document)
		require.NoError(t, err)
		for _, spelling := range []string{document, "\uFEFF" + document, strings.ReplaceAll(document, "\n", "\r\n"), utf16} {
			cfg, err := Parse([]byte(spelling), testOrigin)
			require.NoError(t, err)
			require.Equal(t, []Upstream{want}, cfg.Upstreams)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	const docs = "mcpServers:\n  docs:\n    url: http://a\n    "
	for document, want := range map[string]string{
		docs + "call_timout: 1s":                                               `mcp.conf:4: unknown key "call_timout"; did you mean "call_timeout"?`,
		docs + "callTimeout: 1s":                                               `did you mean "call_timeout"?`,
		docs + "startup_mode: lazy_lodaing":                                    `mcp.conf:4: startup_mode: unknown value "lazy_lodaing"; did you mean "lazy_loading"?`,
		docs + "call_timeout: 30":                                              `"30" needs a unit`,
		docs + "hold_timeout: 1h":                                              `mcp.conf:4: hold_timeout: "1h" is longer than the limit of 10m0s`,
		docs + "max_concurrency: 2001":                                         `mcp.conf:4: max_concurrency: "2001" is not a whole number from 1 to 2000`,
		docs + "queue_timeout: 11m":                                            `mcp.conf:4: queue_timeout: "11m" is longer than the limit of 10m0s`,
		docs + "keep_result: 25h":                                              "longer than the limit of 24h",
		docs + "not_run_statuses: [502, 404]":                                  `mcp.conf:4: not_run_statuses: "404" is not an HTTP status from 500 to 599`,
		docs + "balance: round_robin":                                          `mcp.conf:4: balance: unknown value "round_robin"`,
		docs + "on_session_reset: eror":                                        `did you mean "error"?`,
		docs + "replicas: [b]":                                                 "mcp.conf:4: replicas: it must begin with http://",
		docs + "replicas:\n    - http://b\n    - http://B:80/":                 "mcp.conf:6: replicas: http://B:80/ is listed twice",
		docs + "replicas: ['http://a/']":                                       "mcp.conf:4: replicas repeats url",
		docs + "proxy: http://p\n    resolve_replicas: true":                   "mcp.conf:5: resolve_replicas cannot work with proxy",
		"mcpServers: {docs: {command: a, replicas: ['http://b']}}":             "replicas is only for streamable HTTP",
		"defaults: {replicas: ['http://b']}\nmcpServers: {}":                   "mcp.conf:1: replicas belong to one upstream",
		docs + "call_timeout: -1s":                                             "is negative",
		docs + "call_timeout: ${WORD}":                                         `"${WORD}" is not a duration`,
		docs + "failure_threshold: 1.5":                                        "not a whole number",
		docs + "heal_sessions: [true]":                                         "must be a single value, not a list",
		docs + "url: http://b":                                                 `mcp.conf:4: "url" is already set on line 3`,
		docs + "client_cert: a.pem":                                            "needs both client_cert and client_key",
		docs + "headers: {Idempotency-Key: a}":                                 "the gateway manages this header",
		docs + "headers: {a: '${LINES}'}":                                      "line break",
		docs + "headers: {a: Bearer\u00a0b}":                                   "no-break",
		"mcpServers:\n\tdocs:":                                                 "line 2: indent with spaces",
		docs + "headers: {a: 1, A: 2}":                                         "set twice",
		docs + "headers: {a: '${'}":                                            "write $${ for a literal",
		docs + "aws_sigv4: {region: eu-west-1}":                                "mcp.conf:4: aws_sigv4 needs a service",
		docs + "aws_sigv4: {service: lambda, rol: a}":                          `did you mean "role"?`,
		docs + "aws_sigv4: {service: lambda, role: admin}":                     "not the ARN of a role",
		docs + "aws_sigv4: {service: lambda}\n    headers: {authorization: a}": "cannot have both",
		docs + "proxy: hunter2@host":                                           "must begin with http://",
		"mcpServers: {docs: {url: 'http://a:hunter2'}}":                        "not a valid URL",
		"mcpServers: {docs: {}}":                                               `upstream "docs" has no url`,
		"mcpServers: {a b: {url: 'http://a'}, a-b: {url: 'http://a'}}":         `the name "a-b" is already taken`,
		"mcpServers: [{url: 'http://a'}]":                                      "needs a name",
		"mcpServers: {a: {url: 'http://a', command: b}}":                       "both url and command",
		"mcpServers: {a: {command: b, disabled: perhaps}}":                     `unknown value "perhaps"`,
		"mcpServers:\ncall_timeout: 1s":                                        "belongs in an upstream",
		"mcpServers:\nnotifyUrl: a":                                            `did you mean "notify_url"?`,
		"mcpServers:\ncaller: {}":                                              `did you mean "callers"?`,
		"mcpServers: {'!': {url: 'http://a'}}":                                 "cannot name an upstream",
		"mcpservers: {}":                                                       `did you mean "mcpServers"?`,
		"":                                                                     `no "mcpServers" block`,
		"a: &a {b: *a}":                                                        "contains itself",
		"mcpServers: {}\n---\ndefaults: {}":                                    "second YAML document",
		"{\n\"mcpServers\": {\"a\": hunter2}}":                                 "not valid JSON: line 2",
		"{\n\n\"defaults\": {\"protocol\": \"2025\"}}":                         `mcp.conf:3: protocol: unknown value "2025"`,
		"mcpServers: \xff":                                                     "save it as UTF-8",
	} {
		err := allMistakes(Parse([]byte(document), testOrigin))
		require.ErrorContains(t, err, want, document)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAllMistakesAreReportedOnce(t *testing.T) {
	_, err := Parse([]byte("defaults: {max_backof: 1s}\nmcpServers:\n  a: {url: 'http://a', protocol: x}\n  b: {url: 'http://b'}"), testOrigin)
	require.Regexp(t, `^mcp.conf:1: [^\n]+\nmcp.conf:3: [^\n]+$`, err.Error())
}

func TestWhatTheMachineLacksAffectsOneUpstream(t *testing.T) {
	cfg, err := Parse([]byte(`mcpServers:
  unset: {url: "${UNSET}/mcp"}
  empty: {url: "http://a", headers: {A: "${EMPTY}"}}
  file: {url: "https://a", ca: missing.pem}
  fine: {url: "http://a"}`), testOrigin)
	require.NoError(t, err)
	var problems []string
	for _, u := range cfg.Upstreams {
		problems = append(problems, u.Problem)
	}
	require.Equal(t, []string{
		"url: the environment variable UNSET is not set",
		`header "A": the environment variable EMPTY is empty`,
		"ca: cannot read missing.pem: no such file or directory",
		"",
	}, problems)
}

func TestPathsStartAtTheFile(t *testing.T) {
	dir, cert := t.TempDir(), nettest.NewCertificate(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.pem"), []byte(cert.Cert), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "mcp.yaml"), []byte("mcpServers: {a: {url: 'https://a', ca: ca.pem}}"), 0o600))
	cfg, err := Source(filepath.Join(dir, "mcp.yaml")).Load()
	require.NoError(t, err)
	require.Equal(t, cert.Cert, cfg.Upstreams[0].CA)

	_, err = Source(dir).Load()
	require.ErrorContains(t, err, "is a directory")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sampleJSON))
	f.Add([]byte(sampleYAML))
	f.Fuzz(func(t *testing.T, data []byte) {
		if strings.Contains(string(data), "/dev") {
			return // a certificate's path could name a device
		}
		cfg, err := Parse(data, testOrigin)
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "mcp.conf:"), err)
		}
		for _, u := range cfg.Upstreams {
			require.Regexp(t, validName, u.Name)
			require.NotEmpty(t, u.URL+u.Problem)
		}
	})
}

func FuzzExpand(f *testing.F) {
	for _, sample := range []string{"a${TOKEN}b", "${X:-y}", "$$${", "${env:", "$"} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		literal, err := expand(strings.ReplaceAll(text, "${", "$${"), testOrigin.Getenv)
		require.NoError(t, err)
		require.Equal(t, text, literal)

		inserted, err := expand("${V}", func(string) (string, bool) { return "x" + text, true })
		require.NoError(t, err)
		require.Equal(t, "x"+text, inserted, "a variable's content is only ever text")
	})
}
