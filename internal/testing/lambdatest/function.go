//go:build unix

// Package lambdatest stands in for Lambda's Runtime API and its front ends. It
// follows their documentation, and shares no code with the gateway's adapter.
package lambdatest

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"example.com/breakwater/internal/testing/testkit"
)

// Function is one instance of a function. As on Lambda, its process is frozen
// from the end of one invocation to the start of the next.
type Function struct {
	*testkit.Process
	// Timeout is the time limit of an invocation.
	Timeout time.Duration

	invocations chan *invocation
	current     atomic.Pointer[invocation]
	// idle has a value while the process is waiting for an invocation.
	idle chan struct{}
}

type invocation struct {
	event    []byte
	deadline time.Time
	response chan *Response
}

// Response is what a function is sending back. Reading it fails if the function aborts it.
type Response struct {
	io.Reader
	ContentType string
	// Failed is set if the function has reported an error instead of a response.
	Failed bool
}

// Start runs a bootstrap with the given variables.
func Start(tb testing.TB, bootstrap string, env ...string) *Function {
	tb.Helper()
	f := &Function{Timeout: 15 * time.Minute, invocations: make(chan *invocation), idle: make(chan struct{}, 1)}
	api := http.NewServeMux()
	api.HandleFunc("GET /2018-06-01/runtime/invocation/next", f.next)
	api.HandleFunc("POST /2018-06-01/runtime/invocation/{id}/{outcome}", f.respond)
	server := httptest.NewServer(api)
	tb.Cleanup(server.Close)
	f.Process = testkit.Start(tb, append([]string{
		"AWS_LAMBDA_RUNTIME_API=" + strings.TrimPrefix(server.URL, "http://"), "AWS_LAMBDA_FUNCTION_NAME=test",
	}, env...), bootstrap)
	return f
}

func (f *Function) next(w http.ResponseWriter, r *http.Request) {
	f.idle <- struct{}{}
	select {
	case call := <-f.invocations:
		f.current.Store(call)
		w.Header().Set("Lambda-Runtime-Aws-Request-Id", "id")
		w.Header().Set("Lambda-Runtime-Deadline-Ms", strconv.FormatInt(call.deadline.UnixMilli(), 10))
		_, _ = w.Write(call.event)
	case <-r.Context().Done():
	}
}

func (f *Function) respond(w http.ResponseWriter, r *http.Request) {
	reader, writer := io.Pipe()
	f.current.Load().response <- &Response{reader, r.Header.Get("Content-Type"), r.PathValue("outcome") == "error"}
	_, err := io.Copy(writer, r.Body)
	if kind := r.Trailer.Get("Lambda-Runtime-Function-Error-Type"); kind != "" {
		err = cmp.Or(err, errors.New(kind))
	}
	_ = writer.CloseWithError(err)
	w.WriteHeader(http.StatusAccepted)
}

// Invoke thaws the function, sends it an event, and passes its response to read.
// It freezes the function again before it returns.
func (f *Function) Invoke(event []byte, read func(*Response)) error {
	limit := time.After(min(f.Timeout, 2*testkit.WaitLimit))
	timedOut := errors.New("the function timed out")
	select {
	case <-f.idle:
	case <-limit:
		return timedOut
	}
	_ = syscall.Kill(f.PID(), syscall.SIGCONT)
	call := &invocation{event, time.Now().Add(f.Timeout), make(chan *Response, 1)}
	select {
	case f.invocations <- call:
	case <-limit:
		return timedOut
	}
	select {
	case response := <-call.response:
		read(response)
		_, _ = io.Copy(io.Discard, response) // an invocation continues even if its client has left
	case <-limit:
		return timedOut
	}
	select {
	case <-f.idle:
		f.idle <- struct{}{}
	case <-limit:
		return timedOut
	}
	return syscall.Kill(f.PID(), syscall.SIGSTOP)
}
