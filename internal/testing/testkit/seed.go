package testkit

import (
	"errors"
	"flag"
	"testing"

	_ "pgregory.net/rapid" // for its flags
)

// SeededMain runs a package's tests with a fixed seed for its property tests. -rapid.seed overrides the seed.
func SeededMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}
