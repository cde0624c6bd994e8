package listing

import (
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream/catalogue"
)

// CatalogueCanAnswer reports whether the upstream's catalogue can stand in for its answer
// to a request, during an outage. It can for a handshake, and for the first page of a listing.
func CatalogueCanAnswer(c call.Call) bool {
	m := c.Message
	if m.Kind != wire.Request || !m.Method.IsHandshake() && !IsFirstPage(m) {
		return false
	}
	status := c.Upstream.Tracker.Status()
	return status != nil && status.Catalogue.Revision != ""
}

// IsFirstPage reports whether a message asks for the first page of a listing that the catalogue holds.
func IsFirstPage(m wire.Message) bool {
	return catalogue.KindListedBy(m.Method) != "" && m.Param("cursor") == ""
}
