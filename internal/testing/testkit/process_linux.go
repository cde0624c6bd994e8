package testkit

import "syscall"

// endWithParent kills the child if the test binary dies without running its clean-ups.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
