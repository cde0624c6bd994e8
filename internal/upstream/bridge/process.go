package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/breakwater/internal/config"
)

// A server gets this long to end once its input has, and as long again once it has been asked to.
const grace = time.Second

// process is a link over a child's standard streams, with a message on each line.
type process struct {
	stdin, stdout *os.File
	lines         *bufio.Scanner
	family        family
	// turn is held while a message is written.
	turn chan struct{}

	exited   chan struct{}
	exit     error
	lastSaid atomic.Pointer[string]
}

// Process returns what starts a stdio server. It gets this process's environment, apart from the gateway's own settings.
func Process(server config.Bridged, log *slog.Logger) func(context.Context) (Link, error) {
	return func(context.Context) (Link, error) {
		program, err := programOf(server)
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(program, server.Command[1:]...) //nolint:gosec,noctx // the operator names it, and Close ends it
		cmd.Env = server.Environment(os.Environ())
		cmd.Dir, cmd.WaitDelay = server.Dir, grace/10
		p := &process{turn: make(chan struct{}, 1), exited: make(chan struct{})}
		cmd.Stderr = newDiagnostics(p, server, log)
		if err := p.start(cmd); err != nil {
			return nil, fmt.Errorf("start %s: %w", server.Command[0], err)
		}
		return p, nil
	}
}

// programOf finds a server's program from its own directory, or on its own PATH if it sets one.
func programOf(server config.Bridged) (string, error) {
	from := func(path string) (string, error) {
		if !filepath.IsAbs(path) {
			path, _ = filepath.Abs(filepath.Join(server.Dir, path)) // or else it is not found
		}
		return exec.LookPath(path)
	}
	name := server.Command[0]
	if filepath.Base(name) != name {
		return from(name)
	}
	for _, pair := range slices.Backward(server.Env) {
		if path, own := strings.CutPrefix(pair, "PATH="); own {
			for _, dir := range filepath.SplitList(path) {
				if program, err := from(filepath.Join(dir, name)); err == nil {
					return program, nil
				}
			}
		}
	}
	return exec.LookPath(name)
}

func (p *process) start(cmd *exec.Cmd) error {
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close())
	}
	defer childOut.Close()
	cmd.Stdin, cmd.Stdout = childIn, childOut
	if p.family, err = startFamily(cmd); err != nil {
		return errors.Join(err, stdin.Close(), stdout.Close())
	}
	p.stdin, p.stdout, p.lines = stdin, stdout, bufio.NewScanner(stdout)
	p.lines.Buffer(nil, maxMessage)
	go func() {
		p.exit = cmd.Wait()
		close(p.exited)
		p.family.kill() // what it has left behind could keep its output open
	}()
	return nil
}

// Send implements Link.
func (p *process) Send(ctx context.Context, message []byte) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// In JSON a line break is only ever white space.
	line := bytes.Map(func(c rune) rune {
		if c == '\n' || c == '\r' {
			return ' '
		}
		return c
	}, message)
	_ = p.stdin.SetWriteDeadline(time.Now().Add(30 * time.Second)) // not every system has one for a pipe
	if _, err := p.stdin.Write(append(line, '\n')); err != nil {
		return ErrGone // without its end, the line is no message
	}
	return nil
}

// Receive implements Link.
func (p *process) Receive() ([]byte, error) {
	if p.lines.Scan() {
		return bytes.Clone(p.lines.Bytes()), nil
	}
	err := cmp.Or(p.lines.Err(), io.EOF)
	if p.await(grace / 5) {
		err = cmp.Or(p.exit, errors.New("it has exited"))
	}
	if said := p.lastSaid.Load(); said != nil {
		err = fmt.Errorf("%w, after saying: %s", err, *said)
	}
	return nil, err
}

func (p *process) await(d time.Duration) (exited bool) {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// Close implements Link.
func (p *process) Close() {
	if _ = p.stdin.Close(); !p.await(grace) {
		p.family.terminate()
		p.await(grace)
	}
	p.family.kill()
	<-p.exited
	_ = p.stdout.Close()
}

// diagnostics takes a child's standard error, without the values of its variables.
type diagnostics struct {
	process *process
	secrets []string
	log     *slog.Logger
}

func newDiagnostics(p *process, server config.Bridged, log *slog.Logger) *diagnostics {
	secrets := server.Secrets()
	for _, pair := range server.Env {
		_, value, _ := strings.Cut(pair, "=")
		secrets = append(secrets, value)
	}
	for i, shown := range config.RedactCommand(server.Command) {
		if arg := server.Command[i]; shown != arg {
			_, value, _ := strings.Cut(arg, "=")
			secrets = append(secrets, arg, value)
		}
	}
	return &diagnostics{p, secrets, log}
}

func (d *diagnostics) Write(p []byte) (int, error) {
	text := config.Hide(strings.TrimSpace(string(p)), d.secrets...)
	if text = fmt.Sprintf("%.1000s", text); text != "" {
		d.log.Debug("the server says", "text", text)
		d.process.lastSaid.Store(&text)
	}
	return len(p), nil
}
