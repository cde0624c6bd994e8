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
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/registry"
)

// Result is the outcome of one step.
type Result struct {
	Step, Text string
	Failed     bool
}

// Upstream is an upstream's config, with the client that the gateway would use for it.
type Upstream struct {
	config.Upstream
	// Endpoint is the one to try.
	Endpoint registry.Location
	// Client has no Transport if the config has a Problem.
	Client upstream.Client
}

// At returns one endpoint of an upstream.
func At(u config.Upstream, endpoint registry.Location, client upstream.Client) Upstream {
	if endpoint.URL != u.URL {
		u.URL, u.WrittenURL = endpoint.URL, ""
	}
	return Upstream{u, endpoint, client}
}

// Title returns the upstream's name, with the endpoint's address if it has several.
func (u Upstream) Title() string {
	if u.Replicated() {
		return u.Name + " at " + u.Endpoint.Address()
	}
	return u.Name
}

// tester holds what the steps for one upstream pass to each other.
type tester struct {
	Upstream
	// firstHop is the upstream, or the proxy in front of it. It is nil behind a bridge.
	firstHop     *url.URL
	proxied      bool
	conn         net.Conn
	handshake    upstream.Handshake
	handshakeErr error
}

// Run returns the result of each step that applies, up to the first that fails. The timeout is for each step.
func Run(ctx context.Context, u Upstream, timeout time.Duration) (results []Result) {
	t := &tester{Upstream: u}
	defer t.close(ctx)
	for _, step := range []struct {
		name string
		try  func(context.Context) (string, error) // returns "" if the step does not apply
	}{{"config", t.config}, {"DNS", t.resolve}, {"connect", t.connect}, {"TLS", t.secure}, {"sign-in", t.signIn}, {"era", t.era}, {"listing", t.list}} {
		limited, cancel := upstream.WithTimeout(ctx, timeout, "--timeout")
		text, err := step.try(limited)
		cancel()
		if err != nil {
			return append(results, Result{step.name, u.HideCredentials(err.Error()), true})
		}
		if text != "" {
			results = append(results, Result{step.name, u.HideCredentials(text), false})
		}
	}
	return results
}

func (t *tester) close(ctx context.Context) {
	if t.Client.Transport != nil {
		t.Client.EndSession(ctx, t.handshake.Session)
		t.Client.Close()
	}
}

func (t *tester) config(context.Context) (string, error) {
	address, err := url.Parse(t.URL)
	if t.Problem != "" || err != nil {
		return "", errors.New(cmp.Or(t.Problem, "its url is not valid"))
	}
	if t.Bridged != nil {
		return "it needs a bridge, and is tried through one as `breakwater local` would run it", nil
	}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: address}) // an invalid proxy fails the handshake too
	if t.Proxy != "" {
		proxy, _ = url.Parse(t.Proxy) // the config has been checked
	}
	t.firstHop, t.proxied = cmp.Or(proxy, address), proxy != nil
	if t.proxied {
		return t.RedactedDefinition().Text("url") + ", through the proxy " + proxy.Host, nil
	}
	return t.RedactedDefinition().Text("url"), nil
}

func (t *tester) resolve(ctx context.Context) (string, error) {
	if t.firstHop == nil || net.ParseIP(t.firstHop.Hostname()) != nil {
		return "", nil
	}
	addresses, err := net.DefaultResolver.LookupHost(ctx, t.firstHop.Hostname())
	return strings.Join(addresses, ", "), err
}

func (t *tester) connect(ctx context.Context) (_ string, err error) {
	if t.firstHop == nil {
		return "", nil
	}
	port := cmp.Or(t.firstHop.Port(), map[string]string{"http": "80", "https": "443"}[t.firstHop.Scheme], "1080")
	host, began := t.firstHop.Hostname(), time.Now()
	if t.Endpoint.IP.IsValid() && !t.proxied {
		host = t.Endpoint.IP.String()
	}
	t.conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s in %v", t.conn.RemoteAddr(), time.Since(began).Round(100*time.Microsecond)), nil
}

// secure tries the TLS handshake on the connection that connect has made, and closes that connection.
func (t *tester) secure(ctx context.Context) (string, error) {
	if t.firstHop == nil {
		return "", nil
	}
	defer t.conn.Close() // a server may accept only one connection at a time
	if t.firstHop.Scheme != "https" || t.proxied {
		return "", nil
	}
	settings, err := t.TLS()
	if err != nil {
		return "", err
	}
	settings.ServerName = t.firstHop.Hostname()
	secured := tls.Client(t.conn, settings)
	err = secured.HandshakeContext(ctx)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return "", fmt.Errorf("%w; if that is a private CA, give it as ca", err)
	} else if err != nil {
		return "", err
	}
	agreed := secured.ConnectionState()
	return tls.VersionName(agreed.Version) + ", with a certificate that is valid until " + agreed.PeerCertificates[0].NotAfter.Format(time.DateOnly), nil
}

// signIn makes the handshake, which also shows the era.
func (t *tester) signIn(ctx context.Context) (string, error) {
	t.handshake, t.handshakeErr = t.Client.Connect(ctx, t.Protocol)
	switch refused := upstream.AsError(t.handshakeErr); {
	case t.handshakeErr == nil:
		return "accepted, or not needed", nil
	case hasFault(refused, upstream.Unauthorized, upstream.NeedsScope) && !t.HasFixedCredentials():
		return "", fmt.Errorf("%w; run `%s`", refused, health.ActionLogin.Command(t.Name))
	case hasFault(refused, upstream.Unauthorized, upstream.Forbidden, upstream.NoCredentials, upstream.IssuerUnavailable):
		return "", fmt.Errorf("%w; check its credentials", refused)
	default:
		return "", nil // the era step reports any other error
	}
}

func hasFault(err *upstream.Error, faults ...upstream.Fault) bool {
	return err != nil && slices.Contains(faults, err.Fault)
}

func (t *tester) era(context.Context) (string, error) {
	era := "legacy"
	if t.handshake.Version.Modern() {
		era = "modern"
	}
	name, version := t.handshake.Server()
	return strings.TrimSpace(fmt.Sprintf("%s (%s) %s %s", era, t.handshake.Version, name, version)), t.handshakeErr
}

func (t *tester) list(ctx context.Context) (string, error) {
	var counts []string
	for _, kind := range catalogue.Kinds() {
		if kind != catalogue.Tools && !t.handshake.Offers(kind.Capability()) {
			continue
		}
		list, err := catalogue.FetchAll(kind, func(method wire.Method, params string) (wire.Message, error) {
			return t.Client.Call(ctx, t.handshake.Session, method, params)
		})
		if err != nil {
			return "", err
		}
		counts = append(counts, fmt.Sprintf("%s: %d", kind, gjson.Get(list, "#").Int()))
	}
	return cmp.Or(strings.Join(counts, ", "), "it offers nothing"), nil
}
