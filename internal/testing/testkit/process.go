package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a child process. It is killed when its test ends.
type Process struct {
	// Output holds the process's standard output and standard error.
	Output  *Output
	Started time.Time

	tb     testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a program with the given variables and a temporary home directory. The program
// inherits no BREAKWATER_, AWS_ or proxy variable from the developer's shell.
func Start(tb testing.TB, env []string, program string, args ...string) *Process {
	tb.Helper()
	p := &Process{tb: tb, Output: NewOutput(tb, filepath.Base(program)), exited: make(chan struct{})}
	p.cmd = exec.Command(program, args...) //nolint:noctx // the test's clean-up ends it
	home := tb.TempDir()
	p.cmd.Env = append(slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "BREAKWATER_") || strings.HasPrefix(pair, "AWS_") || strings.Contains(strings.ToUpper(pair), "_PROXY=")
	}), append([]string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_STATE_HOME=", "AWS_EC2_METADATA_DISABLED=true"}, env...)...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = home, p.Output, p.Output, time.Second
	p.cmd.SysProcAttr = endWithParent()
	p.Started = time.Now()
	require.NoError(tb, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Wait reports the exit code
		close(p.exited)
	}()
	tb.Cleanup(p.Kill)
	return p
}

// Await waits for output that matches the pattern, and returns its last group.
func (p *Process) Await(pattern string) string {
	p.tb.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	Until(p.tb, "a process prints "+pattern, func() bool {
		ended := p.Exited()
		match = re.FindStringSubmatch(p.Output.String())
		return match != nil || ended
	})
	require.NotNil(p.tb, match, "the process ended without printing %s", pattern)
	return match[len(match)-1]
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) {
	p.tb.Helper()
	require.NoError(p.tb, p.cmd.Process.Signal(signal))
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait() int {
	p.tb.Helper()
	return p.WaitFor(4 * WaitLimit)
}

// WaitFor is Wait with a limit of its own.
func (p *Process) WaitFor(limit time.Duration) int {
	p.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(limit):
		p.tb.Fatal("gave up waiting for a process to end")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}
