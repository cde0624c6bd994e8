//go:build !unix

package bridge

import "os/exec"

// family is only the child itself here. What that starts has to end with its input.
type family struct{ terminate, kill func() }

func startFamily(cmd *exec.Cmd) (family, error) {
	kill := func() { _ = cmd.Process.Kill() }
	return family{kill, kill}, cmd.Start()
}
