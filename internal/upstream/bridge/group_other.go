//go:build !unix

package bridge

import "os/exec"

// processGroup is only the child itself on this system. The child's own children must exit when their input ends.
type processGroup struct{ terminate, kill func() }

func startGroup(cmd *exec.Cmd) (processGroup, error) {
	kill := func() { _ = cmd.Process.Kill() }
	return processGroup{kill, kill}, cmd.Start()
}
