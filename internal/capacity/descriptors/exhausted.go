package descriptors

import (
	"errors"
	"net"
	"os"
	"slices"
	"syscall"
)

const noLimit = 1 << 24

var shortages = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM}

// Exhausted reports whether a connection has failed because this machine had no descriptor or no memory for it.
func Exhausted(err error) bool {
	if _, isLookup := errors.AsType[*net.DNSError](err); isLookup { // a DNSError keeps its cause only as text, so try whether a descriptor can be had
		var file *os.File
		if file, err = os.Open(os.DevNull); err == nil {
			_ = file.Close()
		}
	}
	return slices.ContainsFunc(shortages, func(shortage error) bool { return errors.Is(err, shortage) })
}
