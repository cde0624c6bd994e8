package registry

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync/atomic"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/liveness"
	"example.com/breakwater/internal/upstream/outage"
)

// Endpoint is an address at which an upstream is reached, with its connections and its circuit.
type Endpoint struct {
	Location
	// Key is where the circuit is stored. For the only endpoint of an upstream it is the upstream's key, and ID is "".
	Key     breaker.Key
	ID      upstream.ReplicaID
	Breaker *breaker.Breaker
	Outage  *outage.Watch
	// Transport is nil if the upstream has a Problem.
	Transport *upstream.Transport

	Liveness liveness.Prober

	inFlight atomic.Int64
}

// Location is one of an upstream's URLs, and perhaps one of the addresses that its host resolves to.
type Location struct {
	URL string
	// IP is zero unless the upstream has resolve_replicas.
	IP netip.Addr

	// path is the part of the URL's path that may be shown. suffix is "" unless it is needed to tell the location from another.
	path, suffix string
}

// locationsOfURLs returns a location without an IP for each of an upstream's URLs. No two have the same
// Address, whatever their hosts resolve to: an address that could repeat an earlier one ends in its position, as in "#2".
func locationsOfURLs(conn config.Connection) (locations []Location) {
	secrets, taken := conn.Secrets(), map[string]bool{}
	for i, text := range conn.URLs() {
		at := Location{URL: text}
		if u, err := url.Parse(text); err == nil && config.Hide(u.EscapedPath(), secrets...) == u.EscapedPath() {
			at.path = u.EscapedPath()
		}
		if taken[at.Address()] || (i > 0 && conn.ResolveReplicas) {
			at.suffix = "#" + strconv.Itoa(i+1)
		}
		taken[at.Address()] = true
		locations = append(locations, at)
	}
	return locations
}

// Address returns what operators know the location by. It goes into logs, metrics and
// the store's keys, so it has no user, no query, and no path that might hold a secret.
func (l Location) Address() string {
	u, err := url.Parse(l.URL)
	switch {
	case err != nil:
		return l.suffix
	case !l.IP.IsValid():
		return u.Scheme + "://" + u.Host + l.path + l.suffix
	case u.Port() == "":
		return l.IP.String() + l.suffix
	default:
		return net.JoinHostPort(l.IP.String(), u.Port()) + l.suffix
	}
}

// Connect returns a transport to the location. With an IP, the URL's host remains the name in Host and in TLS.
func (l Location) Connect(conn config.Connection, dial upstream.Dialer) (*upstream.Transport, error) {
	secrets := conn.Secrets()
	conn.URL = l.URL
	transport, err := upstream.NewTransport(conn, l.dialer(dial))
	if err == nil {
		transport.Secrets = secrets
	}
	return transport, err
}

func (l Location) dialer(dial upstream.Dialer) upstream.Dialer {
	if !l.IP.IsValid() {
		return dial
	}
	name := hostOf(l.URL)
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, port, _ := net.SplitHostPort(address); host == name { // any other host is a proxy
			address = net.JoinHostPort(l.IP.String(), port)
		}
		return dial(ctx, network, address)
	}
}

func hostOf(text string) string {
	if u, err := url.Parse(text); err == nil {
		return u.Hostname()
	}
	return ""
}

// Client returns a client that sends to this endpoint with the given credential.
func (e *Endpoint) Client(c *Credential) upstream.Client {
	return upstream.Client{Transport: e.Transport, Authorizer: c.authorizer, Identity: c.identity}
}

// Works reports whether the endpoint is expected to take a call now.
func (e *Endpoint) Works() bool {
	circuit := e.Breaker.Seen()
	admits := circuit.State == breaker.Closed || !e.Outage.Now().Before(circuit.RetryAt)
	return admits && !e.Breaker.Resting() && e.Outage.Current().Since.IsZero()
}

// Paused reports whether the endpoint has asked for a pause that has not ended.
func (e *Endpoint) Paused() bool { return e.Outage.Now().Before(e.Breaker.Seen().PausedUntil) }

// Occupy counts a call as in flight on this endpoint, until Release is called.
func (e *Endpoint) Occupy() { e.inFlight.Add(1) }

// Release undoes Occupy.
func (e *Endpoint) Release() { e.inFlight.Add(-1) }
