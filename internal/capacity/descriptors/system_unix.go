//go:build unix

package descriptors

import "syscall"

// ProcessLimit returns how many descriptors this process may have open. Go has raised that to the hard limit.
func ProcessLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return noLimit
	}
	return int(min(limit.Cur, noLimit)) //nolint:gosec // min bounds it
}
