package testkit

import "syscall"

// endWithParent covers a test binary that dies without its clean-ups.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
