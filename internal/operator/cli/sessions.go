package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/admin"
)

func sessionsCommand(g *remote) *cobra.Command {
	caller, end, limit := "", "", 0
	command := &cobra.Command{
		Use:   "sessions [NAME]",
		Short: "List the clients that have a session, or end one",
		Args:  cobra.MaximumNArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			out := screenOf(cmd.OutOrStdout())
			if cmd.Flags().Changed("end") {
				_, err := g.send(cmd.Context(), del("admin", "sessions", end))
				if err == nil {
					out.line(good, "The session has ended.")
				}
				return err
			}
			r := get("admin", "sessions")
			r.query = url.Values{"upstream": args, "caller": {caller}, "limit": {strconv.Itoa(limit)}}
			page, err := fetch[admin.SessionPage](cmd.Context(), g, r)
			if err != nil {
				return err
			}
			out.sessions(page.Sessions)
			if page.Next != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "There are more. Name an upstream, or use --caller or --limit.")
			}
			return nil
		},
	}
	command.Flags().StringVar(&caller, "caller", "", "list only this caller's sessions")
	command.Flags().IntVarP(&limit, "limit", "n", 100, "how many sessions to list, the most recently used first")
	command.Flags().StringVar(&end, "end", "", "end the session with this `ID`")
	return command
}

func (s screen) sessions(sessions []admin.Session) {
	if len(sessions) == 0 {
		s.line(neutral, "There are none. Modern clients have no sessions.")
		return
	}
	rows := []row{{cells: []string{"ID", "ROUTE", "CALLER", "OPENED", "USED", "CLIENT"}}}
	for _, entry := range sessions {
		route := strings.TrimSuffix("/mcp/"+entry.Upstream, "/"+session.All)
		opened, used := entry.Created.Local().Format(time.DateTime), entry.LastUsed.Local().Format(time.DateTime)
		rows = append(rows, row{cells: []string{string(entry.ID), route, cmp.Or(entry.Email, string(entry.Caller)), opened, used, entry.ClientName + " " + entry.ClientVersion}})
	}
	s.table(rows...)
}
