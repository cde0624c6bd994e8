package memory

import (
	"os"
	"runtime/debug"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The bounds of BREAKWATER_MAX_BUFFERED, and its default.
const (
	MinLimit     = 1 << 20
	MaxLimit     = 1 << 40
	defaultLimit = 256 << 20
)

// DefaultLimit returns 256 MiB, or a quarter of the process's memory limit if that is less. The rest is
// for the garbage that the messages become, and for everything else.
func DefaultLimit() int {
	limit := debug.SetMemoryLimit(-1) // GOMEMLIMIT
	if container, err := memlimit.FromCgroup(); err == nil {
		limit = min(limit, int64(min(container, MaxLimit))) //nolint:gosec // min bounds it
	}
	if megabytes, _ := strconv.ParseInt(os.Getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE"), 10, 32); megabytes > 0 {
		limit = min(limit, megabytes<<20)
	}
	return int(min(max(limit/4, MinLimit), defaultLimit))
}

// Ballast returns a block that makes the garbage collector run less often for as long as it is kept. The collector runs
// when the heap has doubled, which for a gateway's small heap is every few hundred calls. The block is never written to,
// so it takes no memory itself, and lets up to its own size in garbage build up: 16 MiB, or less under a memory limit.
func Ballast() []byte { return make([]byte, DefaultLimit()/16) }
