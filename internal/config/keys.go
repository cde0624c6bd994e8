package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/breakwater/internal/protocol/wire"
)

// The setter of one of these keys is called for each item of a list, or for each member of a map.
var (
	listKeys = []string{"oauth.scopes", "replicas"}
	mapKeys  = []string{"oauth.auth_params", "oauth.token_params"}
)

// keys returns every per-upstream key that is not a block.
func (u *Upstream) keys() map[string]setter {
	return map[string]setter{
		"url":         into(&u.URL, address("http", "https")),
		"proxy":       into(&u.Proxy, proxy),
		"ca":          into(&u.CA, pemText),
		"client_cert": into(&u.ClientCert, pemText),
		"client_key":  into(&u.ClientKey, pemText),

		"credentials":    into(&u.CredentialMode, oneOf(SharedCredentials, PerCallerCredentials)),
		"caller_headers": u.addCallerHeader,
		"identity":       into(&u.IdentityMode, oneOf(NoIdentity, IdentityJWT)),

		"protocol":     into(&u.Protocol, protocol),
		"bridge":       into(&u.Translation, oneOf(TranslateAuto, TranslateAlways)),
		"pin_tools":    into(&u.PinTools, flag),
		"session_mode": into(&u.SessionMode, oneOf(PerClient, Shared)),
		"startup_mode": into(&u.StartupMode, oneOf(Active, LazyLoading, Quarantined, Disabled)),

		"include_tools": appendPattern(&u.Tools.Include),
		"exclude_tools": appendPattern(&u.Tools.Exclude),

		"connect_timeout":   into(&u.ConnectTimeout, duration),
		"list_timeout":      into(&u.ListTimeout, duration),
		"call_timeout":      into(&u.CallTimeout, duration),
		"failure_threshold": into(&u.FailureThreshold, count),
		"max_backoff":       into(&u.MaxBackoff, backoffLimit),
		"heal_sessions":     into(&u.HealSessions, flag),
		"session_ttl":       into(&u.SessionTTL, duration),

		"hold_timeout":     into(&u.HoldTimeout, durationUpTo(maxHold)),
		"not_run_statuses": u.addNotRunStatus,
		"replicas":         u.addReplica,
		"resolve_replicas": into(&u.ResolveReplicas, flag),
		"balance":          into(&u.Balance, oneOf(Spread, Failover)),
		"on_session_reset": into(&u.OnSessionReset, oneOf(ResetSilent, ResetNote, ResetError)),
		"keep_result":      into(&u.KeepResult, durationUpTo(maxKeep)),

		"max_concurrency": into(&u.MaxConcurrency, concurrency),
		"queue_timeout":   into(&u.QueueTimeout, durationUpTo(maxHold)),

		"health_check_interval":  into(&u.HealthCheckInterval, duration),
		"tool_sync_interval":     into(&u.ToolSyncInterval, duration),
		"unstable_interval":      into(&u.UnstableInterval, duration),
		"probe_timeout":          into(&u.ProbeTimeout, duration),
		"auto_disable_threshold": into(&u.AutoDisableThreshold, count),
		"auto_disable_after":     into(&u.AutoDisableAfter, duration),
		"auto_recover":           into(&u.AutoRecover, flag),

		// This only checks the value. entryParser.bridge reads it, to recognize an HTTP+SSE server.
		"type": into(new(string), oneOf(transports...)),
	}
}

// blocks returns the per-upstream keys that take a block of keys, apart from headers.
func (u *Upstream) blocks() map[string]map[string]setter {
	return map[string]map[string]setter{
		"oauth": u.OAuth.keys(),
		"aws_sigv4": {
			"service": into(&u.SigV4.Service, signingName),
			"region":  into(&u.SigV4.Region, region),
			"role":    into(&u.SigV4.Role, roleARN),
		},
	}
}

var (
	signingName = matching(`^[a-z0-9-]+$`, "a signing name such as lambda, execute-api or bedrock-agentcore")
	region      = matching(`^[a-z0-9-]+$`, "a region such as eu-west-1")
	roleARN     = matching(`^arn:[a-z-]+:iam::\d{12}:role/.+$`, "the ARN of a role")
)

// fileOnly holds the keys that the admin API refuses, because they use the gateway's own machine or AWS identity.
var fileOnly = append([]string{"aws_sigv4"}, processKeys...)

func anyText(v value) (string, error) { return v.text, nil }

func matching(pattern, what string) func(value) (string, error) {
	return func(v value) (string, error) {
		if ok, _ := regexp.MatchString(pattern, v.text); !ok {
			return "", fmt.Errorf("%q is not %s", v.written, what)
		}
		return v.text, nil
	}
}

func oneOf[T ~string](choices ...T) func(value) (T, error) {
	return func(v value) (T, error) {
		if slices.Contains(choices, T(v.text)) {
			return T(v.text), nil
		}
		return "", errors.New(unknownMessage("value", v.written, choices))
	}
}

func protocol(v value) (wire.Version, error) {
	const auto = "auto"
	version, err := oneOf(append([]wire.Version{auto}, wire.Versions()...)...)(v)
	if version == auto {
		return "", nil
	}
	return version, err
}

func duration(v value) (time.Duration, error) {
	d, err := time.ParseDuration(v.text)
	_, notNumber := strconv.ParseFloat(v.text, 64)
	switch {
	case err == nil && d >= 0:
		return d, nil
	case err == nil:
		return 0, fmt.Errorf("%q is negative", v.written)
	case notNumber == nil:
		return 0, fmt.Errorf("%q needs a unit: ms, s, m or h", v.written)
	default:
		return 0, fmt.Errorf("%q is not a duration such as 500ms, 30s, 10m or 24h", v.written)
	}
}

// backoffLimit reads zero as no limit, as for a timeout. In practice a day is no limit.
func backoffLimit(v value) (time.Duration, error) {
	d, err := duration(v)
	return cmp.Or(d, 24*time.Hour), err
}

func count(v value) (int, error) {
	n, err := strconv.ParseUint(v.text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number of 0 or more", v.written)
	}
	return int(n), nil
}

// maxConcurrency bounds max_concurrency, since an instance renews all of its calls' permits in one script.
const maxConcurrency = 2000

func concurrency(v value) (int, error) {
	if n, err := count(v); err == nil && n <= maxConcurrency {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a whole number from 1 to %d, or 0 for no limit", v.written, maxConcurrency)
}

func nameLimit(v value) (int, error) {
	if n, err := count(v); err == nil && n >= 24 && n <= 128 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a whole number from 24 to 128", v.written)
}

func flag(v value) (bool, error) {
	switch strings.ToLower(v.text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New(unknownMessage("value", v.written, []string{"true", "false"}))
}

// address accepts a URL with one of the schemes. Its errors never quote the
// URL, which may hold credentials.
func address(schemes ...string) func(value) (string, error) {
	return func(v value) (string, error) {
		u, err := url.Parse(v.text)
		switch {
		case err == nil && slices.Contains(schemes, u.Scheme) && u.Hostname() != "":
			return v.text, nil
		case err != nil && strings.Contains(v.text, "://"):
			return "", errors.New("it is not a valid URL; check the port, and percent-encode special characters")
		default:
			return "", fmt.Errorf("it must begin with %s:// and a host name", strings.Join(schemes, ":// or "))
		}
	}
}

func proxy(v value) (string, error) {
	if v.text == "" {
		return "", nil
	}
	return address("http", "https", "socks5", "socks5h")(v)
}

// pemText accepts PEM text, or the path of a file that holds it.
func pemText(v value) (string, error) {
	if v.text == "" || strings.Contains(v.text, "-----BEGIN") {
		return v.text, nil
	}
	if v.noFiles != nil {
		return "", v.noFiles
	}
	data, err := readFile(v.path())
	if err == nil {
		return string(data), nil
	}
	if len(v.written) > 200 { // more likely key material than a path
		return "", missingError("it is neither PEM text nor the path of a readable file")
	}
	return "", missingError(fmt.Sprintf("cannot read %s: %v", v.written, err))
}

// reservedHeaders cannot be configured. The gateway sets most of them for each
// request, and net/http may send a request twice if it has an idempotency key.
var reservedHeaders = []string{
	"Accept", "Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Transfer-Encoding", "Last-Event-Id",
	"Mcp-Session-Id", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", "Idempotency-Key", "X-Idempotency-Key",
}

func setHeader(headers map[string]string, name string) setter {
	return func(v value) error {
		name := http.CanonicalHeaderKey(name)
		_, repeated := headers[name]
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("it is not a valid header name")
		case !httpguts.ValidHeaderFieldValue(v.text):
			return errors.New("its value contains a line break or a control character")
		case strings.ContainsAny(v.text, "\u00a0\u200b\u202f\ufeff"): // often copied from a web page with a token
			return errors.New("its value contains a no-break or zero-width space; type it again")
		case slices.Contains(reservedHeaders, name):
			return errors.New("the gateway manages this header; remove it")
		case repeated:
			return errors.New("it is set twice")
		}
		headers[name] = v.text
		return nil
	}
}
