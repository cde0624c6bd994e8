//go:build unix

package bridge

import (
	"os/exec"
	"sync"
	"syscall"
)

// family is a child with all that it starts, as npx starts the server itself.
type family struct{ terminate, kill func() }

// startFamily starts a command in a process group that also has a guard: a shell that waits
// on a pipe from this process, and ends the group when that closes. So nothing is left even after kill -9.
func startFamily(cmd *exec.Cmd) (family, error) {
	guard := exec.Command("/bin/sh", "-c", `trap "" TERM; read -r _; kill -s KILL 0`) //nolint:noctx // kill ends it
	guard.SysProcAttr, guard.Env = &syscall.SysProcAttr{Setpgid: true}, []string{}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return family{}, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	guarded := guard.Start() == nil // an image may have no shell
	if guarded {
		cmd.SysProcAttr.Pgid = guard.Process.Pid
	}
	release := func() {
		if _ = lifeline.Close(); guarded {
			_ = guard.Wait() // it has been killed
		}
	}
	if err := cmd.Start(); err != nil {
		release()
		return family{}, err
	}
	group := cmd.Process.Pid
	if guarded {
		group = guard.Process.Pid
	}
	return family{
		terminate: func() { _ = syscall.Kill(-group, syscall.SIGTERM) },
		kill: sync.OnceFunc(func() {
			_ = syscall.Kill(-group, syscall.SIGKILL) // it may be empty by now
			release()
		}),
	}, nil
}
