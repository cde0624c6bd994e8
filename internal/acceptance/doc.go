// Package acceptance tests the gateway's promises from outside. Each test runs
// two instances on one store, over real sockets, and sends its requests to them
// in turn. The instances share a clock that only the test moves.
package acceptance
