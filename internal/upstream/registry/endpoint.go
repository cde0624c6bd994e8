package registry

import (
	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
)

// Endpoint is an address at which an upstream is reached, with its connections and its circuit.
type Endpoint struct {
	// Key is where the circuit is stored. Upstream sessions are stored for each endpoint under this key too.
	Key     breaker.Key
	Breaker *breaker.Breaker
	// Transport is nil if the upstream has a Problem.
	Transport *upstream.Transport
}

// Client returns a client that sends to this endpoint with the given credential.
func (e *Endpoint) Client(c *Credential) upstream.Client {
	return upstream.Client{Transport: e.Transport, Authorizer: c.authorizer}
}

// newEndpoint returns the endpoint at an upstream's URL, without a transport. It keeps the circuit of old, unless that is nil.
func (r *Registry) newEndpoint(u, old *Upstream) *Endpoint {
	policy := breaker.Policy{Threshold: u.FailureThreshold, MaxBackoff: u.MaxBackoff}
	if old == nil {
		return &Endpoint{Key: u.Key, Breaker: breaker.New(u.Key, policy, r.Store, r.Now)}
	}
	old.Endpoint.Breaker.SetPolicy(policy)
	return &Endpoint{Key: old.Endpoint.Key, Breaker: old.Endpoint.Breaker}
}
