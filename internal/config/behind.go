package config

import "cmp"

// Server returns the connection that the upstream's credentials belong to. For an HTTP+SSE
// server that is not the connection to its bridge, whose address and token change with each start.
func (u Upstream) Server() Connection { return *cmp.Or(u.BehindSSE, &u.Connection) }

// Fingerprint changes with the credentials that the server gets.
func (u Upstream) Fingerprint() string { return u.Server().Fingerprint() }
