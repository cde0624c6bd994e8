//go:build compat

package compat

// releases lists the commits that count as released, the oldest first. Add to it, and never remove one.
var releases = []string{
	"4bcc840a01c1c27d8f969ff08c9d6c3c5ef23569",
}
