package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/breakwater/internal/config"
)

// grace is how long a server gets to exit after its input is closed, and again after SIGTERM.
const grace = time.Second

// process is a Conn over a child's standard streams, with a message on each line.
type process struct {
	stdin, stdout *os.File
	output        *lineReader
	group         processGroup
	// writing is a lock that is held while a message is written.
	writing chan struct{}

	exited chan struct{}
	// exitStatus is set once exited is closed.
	exitStatus string
	stderr     stderrLog
}

// Process returns the backend that starts a stdio server.
func Process(server config.Bridged, log *slog.Logger) Backend {
	return Backend{isProcess: true, secrets: server.Secrets(), Dial: func(context.Context) (Conn, error) {
		program, err := findProgram(server)
		if err != nil {
			return nil, notStarted(err)
		}
		cmd := exec.Command(program, server.Command[1:]...) //nolint:gosec,noctx // the operator names it, and Close ends it
		cmd.Env = server.Environment(os.Environ())
		cmd.Dir, cmd.WaitDelay = server.Dir, grace/10
		p := &process{writing: make(chan struct{}, 1), exited: make(chan struct{})}
		p.stderr.secrets, p.stderr.log = stderrSecrets(server), log
		cmd.Stderr = &p.stderr
		if err := p.start(cmd); err != nil {
			return nil, notStarted(err)
		}
		return p, nil
	}}
}

func notStarted(err error) error {
	return &failure{cause: "could not be started", detail: ": " + err.Error()}
}

// startProblem says which key keeps a server from starting on this machine, or returns "".
// The operating system's own error names the program, even if it is the directory that is missing.
func startProblem(server config.Bridged) string {
	if info, err := os.Stat(cmp.Or(server.Dir, ".")); err != nil || !info.IsDir() {
		return fmt.Sprintf("its cwd %.200q is not a directory", server.Dir)
	}
	if _, err := findProgram(server); err == nil {
		return ""
	}
	if program, _, hasSpace := strings.Cut(server.Command[0], " "); hasSpace { // what follows may be a secret
		return fmt.Sprintf("its command %.80q cannot be run as one word; give only the program in command, and the rest in args", program+" …")
	}
	return fmt.Sprintf("its command %.80q is not on PATH, or cannot be run", server.Command[0])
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
	p.stdin, p.stdout, p.output = stdin, stdout, newLineReader(stdout)
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		p.exitStatus = cmd.ProcessState.String()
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
	_ = p.stdin.SetWriteDeadline(time.Now().Add(writeTimeout)) // not every system has one for a pipe
	if _, err := p.stdin.Write(append(line, '\n')); err != nil {
		return ErrGone // a line without its newline is not a message
	}
	return nil
}

// Receive implements Conn.
func (p *process) Receive() ([]byte, error) {
	message, err := p.output.next()
	if err == nil {
		return message, nil
	}
	if errors.Is(err, bufio.ErrTooLong) {
		return nil, errTooLarge
	}
	f := &failure{cause: "has closed its standard output"}
	if p.waitExit(grace) {
		f.cause = "has stopped with " + p.exitStatus
	}
	if words := p.stderr.lastWords(); words != "" {
		f.detail = ", after saying: " + words
	}
	return nil, f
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
