//go:build unix

package bridge

import (
	"cmp"
	"os/exec"
	"sync"
	"syscall"
)

// processGroup is a child and all its descendants. A launcher such as npx runs the real server as one of those.
type processGroup struct{ terminate, kill func() }

// startGroup starts a command in a process group that also has a guard: a shell that reads a pipe from
// this process, and kills the group when the pipe closes. So no process is left even after kill -9.
func startGroup(cmd *exec.Cmd) (processGroup, error) {
	guard := exec.Command("/bin/sh", "-c", `trap "" TERM; read -r _; kill -s KILL 0`) //nolint:noctx // kill ends it
	guard.SysProcAttr, guard.Env = &syscall.SysProcAttr{Setpgid: true}, []string{}
	pipe, err := guard.StdinPipe()
	if err != nil {
		return processGroup{}, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	guarded := guard.Start() == nil // an image may have no shell
	if guarded {
		cmd.SysProcAttr.Pgid = guard.Process.Pid
	}
	release := func() {
		_ = pipe.Close()
		if guarded {
			_ = guard.Wait() // it has been killed
		}
	}
	if err := cmd.Start(); err != nil {
		release()
		return processGroup{}, err
	}
	group := cmp.Or(cmd.SysProcAttr.Pgid, cmd.Process.Pid)
	return processGroup{
		terminate: func() { _ = syscall.Kill(-group, syscall.SIGTERM) },
		kill: sync.OnceFunc(func() {
			_ = syscall.Kill(-group, syscall.SIGKILL) // it may be empty by now
			release()
		}),
	}, nil
}
