// Package compat checks the current tree against every release. It builds each
// released commit from the repository's history, and checks that the two builds
// can share one Redis and that no released name has gone.
//
// The tests need the build tag compat. Run them with `make compat`.
package compat
