// Package e2e drives the built programs: with the official SDKs, with the
// official conformance suite, and under load.
package e2e
