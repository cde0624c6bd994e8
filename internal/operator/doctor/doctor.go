// Package doctor tries an upstream step by step, from this machine, to find where it fails.
package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Finding is how one step went.
type Finding struct {
	Step, Text string
	Failed     bool
}

// Patient is an upstream, with the client that the gateway would use for it.
type Patient struct {
	config.Upstream
	// Client has no Transport if there is a Problem.
	Client upstream.Client
	// Patience is the limit for each step.
	Patience time.Duration
}

type examination struct {
	Patient
	// next is the upstream, or the proxy in front of it. It is nil behind a bridge.
	next     *url.URL
	proxied  bool
	conn     net.Conn
	greeting upstream.Handshake
	refusal  error
}

// Examine returns a finding for each step that applies, up to the first that fails.
func Examine(ctx context.Context, p Patient) (findings []Finding) {
	e := &examination{Patient: p}
	defer e.finish(ctx)
	for _, step := range []struct {
		name string
		try  func(context.Context) (string, error)
	}{{"config", e.config}, {"DNS", e.resolve}, {"connect", e.connect}, {"TLS", e.secure}, {"sign-in", e.signIn}, {"era", e.era}, {"listing", e.list}} {
		limited, cancel := upstream.WithTimeout(ctx, p.Patience, "--timeout")
		text, err := step.try(limited)
		if cancel(); err != nil {
			return append(findings, Finding{step.name, p.Scrub(err.Error()), true})
		} else if text != "" {
			findings = append(findings, Finding{step.name, p.Scrub(text), false})
		}
	}
	return findings
}

func (e *examination) finish(ctx context.Context) {
	if e.conn != nil {
		_ = e.conn.Close()
	}
	if e.Client.Transport != nil {
		e.Client.EndSession(ctx, e.greeting.Session)
		e.Client.Close()
	}
}

func (e *examination) config(context.Context) (string, error) {
	address, err := url.Parse(e.URL)
	if e.Problem != "" || err != nil {
		return "", errors.New(cmp.Or(e.Problem, "its url is not valid"))
	}
	if e.Bridged != nil {
		return "it needs a bridge, and is tried through one as cmd/local would run it", nil
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: address}) // a bad one fails the request too
	if e.Proxy != "" {
		proxy, _ = url.Parse(e.Proxy) // the config has been checked
	}
	if e.next, e.proxied = cmp.Or(proxy, address), proxy != nil; e.proxied {
		return e.Shown().Text("url") + ", through the proxy " + proxy.Host, nil
	}
	return e.Shown().Text("url"), nil
}

func (e *examination) resolve(ctx context.Context) (string, error) {
	if e.next == nil || net.ParseIP(e.next.Hostname()) != nil {
		return "", nil
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, e.next.Hostname())
	return strings.Join(addresses, ", "), err
}

func (e *examination) connect(ctx context.Context) (_ string, err error) {
	if e.next == nil {
		return "", nil
	}
	port := cmp.Or(e.next.Port(), map[string]string{"http": "80", "https": "443"}[e.next.Scheme], "1080")
	began := time.Now()
	if e.conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(e.next.Hostname(), port)); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s in %v", e.conn.RemoteAddr(), time.Since(began).Round(100*time.Microsecond)), nil
}

func (e *examination) secure(ctx context.Context) (string, error) {
	if e.next == nil {
		return "", nil
	}
	defer e.conn.Close() // a server may take only one at a time
	if e.next.Scheme != "https" || e.proxied {
		return "", nil
	}
	settings, err := e.TLS()
	if err != nil {
		return "", err
	}
	settings = cmp.Or(settings.Clone(), &tls.Config{MinVersion: tls.VersionTLS12})
	settings.ServerName = e.next.Hostname()
	secured := tls.Client(e.conn, settings)
	err = secured.HandshakeContext(ctx)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return "", fmt.Errorf("%w; if that is a private CA, give it as ca", err)
	} else if err != nil {
		return "", err
	}
	agreed := secured.ConnectionState()
	return tls.VersionName(agreed.Version) + ", with a certificate that lasts until " + agreed.PeerCertificates[0].NotAfter.Format(time.DateOnly), nil
}

// signIn makes the handshake, which also shows the era.
func (e *examination) signIn(ctx context.Context) (string, error) {
	e.greeting, e.refusal = e.Client.Connect(ctx, e.Protocol, true)
	switch refused := upstream.AsError(e.refusal); {
	case e.refusal == nil:
		return "accepted, or not needed", nil
	case refused == nil:
		return "", nil
	case (refused.Fault == upstream.Unauthorized || refused.Fault == upstream.NeedsScope) && !e.FixedCredentials():
		return "", fmt.Errorf("%w; run `%s`", refused, health.ActionLogin.Command(e.Name))
	case refused.Fault == upstream.Unauthorized, refused.Fault == upstream.Forbidden, refused.Fault == upstream.NoCredentials, refused.Fault == upstream.IssuerUnavailable:
		return "", fmt.Errorf("%w; check its credentials", refused)
	default:
		return "", nil
	}
}

func (e *examination) era(context.Context) (string, error) {
	era := map[bool]string{false: "legacy", true: "modern"}[e.greeting.Version.Modern()]
	name, version := e.greeting.Server()
	return strings.TrimSpace(fmt.Sprintf("%s (%s) %s %s", era, e.greeting.Version, name, version)), e.refusal
}

func (e *examination) list(ctx context.Context) (string, error) {
	var counts []string
	for _, kind := range catalogue.Kinds() {
		if !e.greeting.Offers(kind.Capability()) {
			continue
		}
		list, err := catalogue.FetchAll(kind, func(method wire.Method, params string) (wire.Message, error) {
			return e.Client.Call(ctx, e.greeting.Session, method, params)
		})
		if err != nil {
			return "", err
		}
		counts = append(counts, fmt.Sprintf("%s: %d", kind, gjson.Get(list, "#").Int()))
	}
	return cmp.Or(strings.Join(counts, ", "), "it offers nothing"), nil
}
