package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/app"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/bridge"
)

type bridgeOptions struct {
	bridge.Server
	addr, sse, protocol string
	headers             []string
}

func bridgeCommand() *cobra.Command {
	b := new(bridgeOptions)
	command := &cobra.Command{
		Use:   "bridge [flags] (-- COMMAND [ARG...] | --sse URL)",
		Short: "Serve a stdio or an HTTP+SSE server as a streamable HTTP upstream",
		Long: `Serve a stdio or an HTTP+SSE server as a streamable HTTP upstream, with a process or a stream for each session.

BREAKWATER_LOG_LEVEL=debug shows what the processes write to standard error.`,
		Example: "  breakwater bridge -- npx -y @modelcontextprotocol/server-filesystem /srv/docs",
		RunE: withOptions(func(cmd *cobra.Command, args []string, o app.Options) error {
			b.Log, b.Drain, b.Token = o.Log, o.Settings.DrainTimeout, cmp.Or(b.Token, os.Getenv("BREAKWATER_BRIDGE_TOKEN"))
			if err := b.prepare(args); err != nil {
				return usageError(cmd, err)
			}
			return b.run(cmd.Context())
		}),
	}
	flags := command.Flags()
	flags.SetInterspersed(false) // flags after COMMAND belong to COMMAND
	flags.StringVar(&b.addr, "addr", "127.0.0.1:8081", "where to listen")
	flags.StringVar(&b.Token, "token", "", "the bearer token that requests need (default $BREAKWATER_BRIDGE_TOKEN)")
	flags.IntVar(&b.MaxSessions, "max-sessions", bridge.DefaultMaxSessions, "above this limit, end the session that has been idle longest")
	flags.DurationVar(&b.Idle, "idle", bridge.DefaultIdle, "end a session with no request open for this long; 0 for never")
	flags.StringVar(&b.protocol, "protocol", "", "serve the command in the era of this `REVISION`, instead of finding its era")
	flags.StringVar(&b.sse, "sse", "", "the `URL` of an HTTP+SSE server's stream")
	flags.StringArrayVarP(&b.headers, "header", "H", nil, "a header to send that server, as 'Name: value'")
	return command
}

func (b *bridgeOptions) prepare(command []string) error {
	headers, err := parseHeaders(b.headers)
	host, _, badAddr := net.SplitHostPort(b.addr)
	validIdle := b.Idle == 0 || b.Idle >= time.Millisecond
	switch {
	case err != nil:
		return err
	case (len(command) == 0) == (b.sse == ""):
		return errors.New("give either a command or --sse")
	case badAddr != nil:
		return fmt.Errorf("--addr %q is not a host and port such as 127.0.0.1:8081", b.addr)
	case b.Token == "" && !config.Loopback(host):
		return errors.New("the bridge needs --token unless it listens on loopback; `breakwater keygen` makes one")
	case b.MaxSessions < 1 || !validIdle:
		return errors.New("--max-sessions must be at least 1, and --idle 0 or a time such as 10m")
	case b.protocol != "" && (b.sse != "" || !slices.Contains(wire.Versions(), wire.Version(b.protocol))):
		return fmt.Errorf("--protocol is for a command, and takes one of %s", wire.Versions())
	case b.sse == "" && len(headers) > 0:
		return errors.New("--header is for --sse; a command takes its settings from the environment")
	case b.sse == "":
		b.Backend = bridge.Process(config.Bridged{Command: command}, b.Log)
		b.Backend.Protocol = wire.Version(b.protocol)
		_, err = exec.LookPath(command[0])
		return err
	case parseHTTPURL(b.sse) == nil:
		return errors.New("--sse must be an address such as https://old.example.com/sse")
	default:
		b.Backend = bridge.Stream(config.Connection{URL: b.sse, Headers: headers})
		return nil
	}
}

func (b *bridgeOptions) run(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", b.addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --addr", err)
	}
	b.Log.Info("listening", "url", "http://"+listener.Addr().String()+"/mcp")
	return b.Serve(ctx, listener)
}
