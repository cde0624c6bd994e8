//go:build !unix

package descriptors

// ProcessLimit returns a number that no process reaches, since this system limits sockets only by its memory.
func ProcessLimit() int { return noLimit }
