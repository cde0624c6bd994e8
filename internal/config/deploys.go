package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Balance says which endpoint takes a call that any of them could serve.
type Balance string

// The values of balance. The zero value is Spread.
const (
	Spread   Balance = "spread"
	Failover Balance = "failover"
)

// ResetPolicy says how a client is told that its upstream session has been replaced, and its state lost.
type ResetPolicy string

// The values of on_session_reset. The zero value is ResetSilent.
const (
	ResetSilent ResetPolicy = "silent"
	ResetNote   ResetPolicy = "note"
	ResetError  ResetPolicy = "error"
)

const (
	// MaxEndpoints bounds the endpoints of one upstream, whether they come from its entry or from DNS.
	MaxEndpoints = 64
	maxHold      = 10 * time.Minute
	maxKeep      = 24 * time.Hour
)

// Replicated reports whether the server may have more than one endpoint.
func (c Connection) Replicated() bool { return len(c.Replicas) > 0 || c.ResolveReplicas }

// URLs returns url, and then the replicas.
func (c Connection) URLs() []string { return append([]string{c.URL}, c.Replicas...) }

func durationUpTo(longest time.Duration) func(value) (time.Duration, error) {
	return func(v value) (time.Duration, error) {
		d, err := duration(v)
		if d > longest {
			return 0, fmt.Errorf("%q is longer than the limit of %v", v.written, longest)
		}
		return d, err
	}
}

func (c *Connection) addNotRunStatus(v value) error {
	status, err := strconv.Atoi(v.text)
	if err != nil || status < 500 || status > 599 {
		return fmt.Errorf("%q is not an HTTP status from 500 to 599", v.written)
	}
	if !slices.Contains(c.NotRunStatuses, status) {
		c.NotRunStatuses = append(slices.Clip(c.NotRunStatuses), status)
	}
	return nil
}

func (c *Connection) addReplica(v value) error {
	replica, err := address("http", "https")(v)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(c.Replicas, sameEndpointAs(replica)):
		return fmt.Errorf("%s is listed twice", RedactURL(v.written))
	case len(c.URLs()) == MaxEndpoints:
		return fmt.Errorf("an upstream has at most %d endpoints", MaxEndpoints)
	}
	c.Replicas = append(slices.Clip(c.Replicas), replica)
	return nil
}

// sameEndpointAs returns a predicate for URLs that differ from text at most in credentials, letter case, a default port or a final slash.
func sameEndpointAs(text string) func(string) bool {
	canonical := func(text string) string {
		u, err := url.Parse(text)
		if err != nil {
			return text
		}
		return OriginOf(u) + strings.TrimSuffix(u.EscapedPath(), "/") + "?" + u.RawQuery
	}
	return func(other string) bool { return canonical(other) == canonical(text) }
}

// checkReplicas checks the keys for replicas against the rest of the entry. It also returns the key to correct.
func (u Upstream) checkReplicas() (key string, err error) {
	key = "replicas"
	if len(u.Replicas) == 0 {
		key = "resolve_replicas"
	}
	switch {
	case u.Replicated() && u.Bridged != nil:
		return key, fmt.Errorf("%s is only for streamable HTTP; run a bridge for each replica, and give their addresses", key)
	case slices.ContainsFunc(u.Replicas, sameEndpointAs(u.URL)):
		return key, errors.New("replicas repeats url, which is an endpoint already")
	case u.ResolveReplicas && u.Proxy != "":
		return "resolve_replicas", errors.New("resolve_replicas cannot work with proxy, since the proxy resolves the name")
	default:
		return key, nil
	}
}

// replicaOrigins returns the servers besides url that get the upstream's requests, in order.
func (c Connection) replicaOrigins() (origins []string) {
	for _, replica := range c.Replicas {
		if u, err := url.Parse(replica); err == nil {
			origins = append(origins, OriginOf(u))
		}
	}
	slices.Sort(origins)
	return slices.Compact(origins)
}
