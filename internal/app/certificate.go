package app

import (
	"crypto/tls"
	"fmt"
	"sync/atomic"
)

// certificate is the pair in BREAKWATER_TLS_CERT and BREAKWATER_TLS_KEY, as it was last read.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

// read loads the two files. If they are not a valid pair, as in the middle of a renewal, the current certificate stays in use.
func (c *certificate) read() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("read BREAKWATER_TLS_CERT and BREAKWATER_TLS_KEY: %w", err)
	}
	c.current.Store(&pair)
	return nil
}

// config offers only HTTP/1.1, since the limits on descriptors count one connection for each call.
func (c *certificate) config() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}
