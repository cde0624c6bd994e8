package descriptors

import (
	"fmt"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// fill takes the two descriptors of a call again and again until the pool refuses, and returns the number of calls.
func fill(p *Pool, holderOf func(call int) Holder) (calls int) {
	for p.Take(holderOf(calls), 2) {
		calls++
	}
	return calls
}

func oneTool(int) Holder      { return Holder{"docs", "alice", "export"} }
func manyTools(i int) Holder  { return Holder{"docs", "alice", fmt.Sprint(i)} }
func manyPeople(i int) Holder { return Holder{"docs", fmt.Sprint(i), "export"} }

func TestSharesAreAsDocumented(t *testing.T) {
	for limit, want := range map[int][]int{1024: {360, 315, 275}, 65536: {24552, 21483, 18797}} {
		for i, holderOf := range []func(int) Holder{manyPeople, manyTools, oneTool} {
			// Each new caller or tool has to leave part of the remainder free, so together they stop just short of their share.
			require.InDelta(t, want[i], fill(NewPool(limit), holderOf), float64(2-i), "limit %d, level %d", limit, i)
		}
	}
}

func TestFullShareLeavesRoomForOthers(t *testing.T) {
	p := NewPool(1024)
	hung := fill(p, oneTool)
	for _, other := range []Holder{{"docs", "alice", "search"}, {"docs", "bob", "export"}, {"wiki", "alice", "export"}} {
		require.True(t, p.Take(other, 2), other)
	}
	require.Equal(t, []int{2*hung + 4, 2}, []int{p.HeldFor("docs"), p.HeldFor("wiki")})
}

func TestUpstreamsThatAllHangLeaveTheReserve(t *testing.T) {
	p, calls := NewPool(1024), 0
	for upstream := range 50 {
		calls += fill(p, func(i int) Holder { return Holder{fmt.Sprint(upstream), fmt.Sprint(i), "export"} })
	}
	require.LessOrEqual(t, 2*calls, 1024-reserved)
}

func TestReleaseForgetsTheHolder(t *testing.T) {
	p := NewPool(1024)
	calls := fill(p, manyTools)
	for i := range calls {
		p.Release(manyTools(i), 2)
	}
	require.Empty(t, p.held)
	require.Equal(t, calls, fill(p, manyTools))
}

func TestAdviceIsGivenForALowLimit(t *testing.T) {
	require.Contains(t, Advice(1024), "only 1024 file descriptors, so one caller's tool gets at most 275 calls")
	require.Empty(t, Advice(8192))
}

func TestExhaustedKnowsOurShortagesFromTheirFaults(t *testing.T) {
	dialing := func(errno error) error { return &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", errno)} }
	require.True(t, Exhausted(dialing(syscall.EMFILE)))
	require.True(t, Exhausted(dialing(syscall.ENOBUFS)))
	require.False(t, Exhausted(dialing(syscall.ECONNREFUSED)))
	require.False(t, Exhausted(&net.DNSError{IsNotFound: true}))
}
