// Package egress makes requests to addresses that an upstream has supplied, and
// keeps them from reaching what that upstream could not reach by itself.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"example.com/breakwater/internal/config"
)

// Zone is how internal an address is. Its values are stored.
type Zone int

// An upstream may point at addresses of its own zone, and of the zones before it.
const (
	Public Zone = iota
	Private
	Loopback
	// Forbidden is link-local, which is where clouds hand out credentials, and any address that is not unicast.
	Forbidden
	// Anywhere is for an address that the operator has given.
	Anywhere = Forbidden
)

var (
	// Clouds that keep their metadata outside the link-local ranges.
	metadata = prefixes("fd00:ec2::/32", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32")
	private  = prefixes("100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "fec0::/10", "64:ff9b:1::/48")
	nat64    = prefixes("64:ff9b::/96")
)

func prefixes(texts ...string) (contains func(netip.Addr) bool) {
	return func(addr netip.Addr) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return netip.MustParsePrefix(text).Contains(addr) })
	}
}

func zoneOf(addr netip.Addr) Zone {
	addr = addr.Unmap().WithZone("")
	if nat64(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	switch {
	case addr.IsLoopback():
		return Loopback
	case !addr.IsGlobalUnicast(), metadata(addr):
		return Forbidden
	case addr.IsPrivate(), private(addr):
		return Private
	default:
		return Public
	}
}

// ErrOffLimits is in the chain of the error for an address that is not dialled.
var ErrOffLimits = errors.New("the upstream may not send the gateway there")

// Network is how names are resolved and addresses dialled.
type Network struct {
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// System returns the machine's own network.
func System() Network { return Network{net.DefaultResolver.LookupNetIP, new(net.Dialer).DialContext} }

// ZoneOf returns the least internal zone of a host's addresses. A host that does not resolve is Public.
func (n Network) ZoneOf(ctx context.Context, host string) Zone {
	addrs, err := n.resolve(ctx, host)
	if err != nil {
		return Public
	}
	zone := Loopback
	for _, addr := range addrs {
		zone = min(zone, zoneOf(addr))
	}
	return zone
}

func (n Network) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	addrs, err := n.Lookup(ctx, "ip", host)
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Err: "it has no address", Name: host}
	}
	return addrs, err
}

// Client returns a client with the connection's TLS and proxy settings that reaches nothing more internal than the zone.
// It keeps no connection, and follows redirects only of a GET.
func (n Network) Client(conn config.Connection, zone Zone) (*http.Client, error) {
	tlsConfig, err := conn.TLS()
	if err != nil {
		return nil, err
	}
	g := guard{Network: n, zone: zone, proxy: http.ProxyFromEnvironment, template: &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true}}
	if conn.Proxy != "" {
		g.proxy = func(*http.Request) (*url.URL, error) { return url.Parse(conn.Proxy) }
	}
	return &http.Client{Transport: g, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		from := via[len(via)-1]
		downgrades := from.URL.Scheme == "https" && req.URL.Scheme != "https"
		if len(via) > 3 || from.Method != http.MethodGet || downgrades {
			return http.ErrUseLastResponse
		}
		return nil
	}}, nil
}

type guard struct {
	Network
	zone     Zone
	proxy    func(*http.Request) (*url.URL, error)
	template *http.Transport
}

// RoundTrip dials exactly the addresses that it has checked, so that DNS rebinding cannot bypass the check.
// A proxy resolves the name again by itself.
func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	proxy, err := g.proxy(req)
	if err != nil {
		return nil, errors.New("the proxy is not a valid URL")
	}
	var addrs []netip.Addr
	if g.zone != Anywhere || proxy == nil { // otherwise there is nothing to check, and only the proxy may know the name
		if addrs, err = g.resolve(req.Context(), req.URL.Hostname()); err != nil {
			return nil, err
		}
	}
	for _, addr := range addrs {
		if zone := zoneOf(addr); zone > g.zone {
			names := [...]string{Private: "private", Loopback: "on loopback", Forbidden: "link-local or reserved"}
			return nil, fmt.Errorf("its address is %s: %w", names[zone], ErrOffLimits)
		}
	}
	transport := g.template.Clone()
	transport.Proxy, transport.DialContext = http.ProxyURL(proxy), g.Dial
	if proxy == nil {
		transport.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			_, port, _ := net.SplitHostPort(address)
			for i := 0; i < len(addrs) && conn == nil; i++ {
				conn, err = g.Dial(ctx, network, net.JoinHostPort(addrs[i].Unmap().String(), port))
			}
			return conn, err
		}
	}
	return transport.RoundTrip(req)
}
