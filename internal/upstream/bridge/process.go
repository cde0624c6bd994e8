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

// grace is how long a server gets to exit after its input is closed, and again after SIGTERM.
const grace = time.Second

// process is a Conn over a child's standard streams, with a message on each line.
type process struct {
	stdin, stdout *os.File
	lines         *bufio.Scanner
	group         processGroup
	// writing is a lock that is held while a message is written.
	writing chan struct{}

	exited  chan struct{}
	exitErr error
	stderr  stderrLog
}

// Process returns a Server.Dial that starts a stdio server.
func Process(server config.Bridged, log *slog.Logger) func(context.Context) (Conn, error) {
	return func(context.Context) (Conn, error) {
		program, err := findProgram(server)
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(program, server.Command[1:]...) //nolint:gosec,noctx // the operator names it, and Close ends it
		cmd.Env = server.Environment(os.Environ())
		cmd.Dir, cmd.WaitDelay = server.Dir, grace/10
		p := &process{writing: make(chan struct{}, 1), exited: make(chan struct{})}
		p.stderr.secrets, p.stderr.log = stderrSecrets(server), log
		cmd.Stderr = &p.stderr
		if err := p.start(cmd); err != nil {
			return nil, fmt.Errorf("start %s: %w", server.Command[0], err)
		}
		return p, nil
	}
}

// findProgram resolves a server's program against the server's directory, and on the server's PATH if it sets one.
func findProgram(server config.Bridged) (string, error) {
	from := func(path string) (string, error) {
		if !filepath.IsAbs(path) {
			path, _ = filepath.Abs(filepath.Join(server.Dir, path)) // if this fails, the program is not found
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
	if p.group, err = startGroup(cmd); err != nil {
		return errors.Join(err, stdin.Close(), stdout.Close())
	}
	p.stdin, p.stdout, p.lines = stdin, stdout, bufio.NewScanner(stdout)
	p.lines.Buffer(nil, maxMessage)
	go func() {
		p.exitErr = cmd.Wait()
		close(p.exited)
		p.group.kill() // its descendants could keep its output open
	}()
	return nil
}

// Send implements Conn.
func (p *process) Send(ctx context.Context, message []byte) error {
	select {
	case p.writing <- struct{}{}:
		defer func() { <-p.writing }()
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
		return ErrGone // a line without its newline is not a message
	}
	return nil
}

// Receive implements Conn.
func (p *process) Receive() ([]byte, error) {
	if p.lines.Scan() {
		return bytes.Clone(p.lines.Bytes()), nil
	}
	err := cmp.Or(p.lines.Err(), io.EOF)
	if p.waitExit(grace / 5) {
		err = cmp.Or(p.exitErr, errors.New("the process has exited"))
	}
	if text := p.stderr.last.Load(); text != nil {
		err = fmt.Errorf("%w, after saying: %s", err, *text)
	}
	return nil, err
}

func (p *process) waitExit(d time.Duration) (exited bool) {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// Close implements Conn.
func (p *process) Close() {
	_ = p.stdin.Close()
	if !p.waitExit(grace) {
		p.group.terminate()
		p.waitExit(grace)
	}
	p.group.kill()
	<-p.exited
	_ = p.stdout.Close()
}

// stderrLog logs a child's standard error without its secrets, and keeps the last piece for error messages.
type stderrLog struct {
	secrets []string
	log     *slog.Logger
	last    atomic.Pointer[string]
}

// stderrSecrets is stricter than Bridged.Secrets: it includes the value of every variable.
func stderrSecrets(server config.Bridged) []string {
	secrets, hidden := server.Secrets(), slices.Clone(server.Env)
	for i, shown := range config.RedactCommand(server.Command) {
		if arg := server.Command[i]; shown != arg {
			secrets, hidden = append(secrets, arg), append(hidden, arg)
		}
	}
	for _, pair := range hidden {
		_, value, _ := strings.Cut(pair, "=")
		secrets = append(secrets, value)
	}
	return secrets
}

func (l *stderrLog) Write(p []byte) (int, error) {
	if text := fmt.Sprintf("%.1000s", config.Hide(strings.TrimSpace(string(p)), l.secrets...)); text != "" {
		l.log.Debug("the server wrote to standard error", "text", text)
		l.last.Store(&text)
	}
	return len(p), nil
}
