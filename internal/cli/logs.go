package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/admin"
	"example.com/breakwater/internal/state"
)

func logsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "logs [NAME]",
		Short: "Show the latest events, and for one upstream its recent errors too",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sources := []request{{method: http.MethodGet, path: []string{"admin", "events"}, query: url.Values{"upstream": args}}}
			if len(args) == 1 {
				sources = append(sources, request{method: http.MethodGet, path: []string{"admin", "upstreams", args[0], "errors"}})
			}
			var events []state.Event
			for _, source := range sources {
				page, err := fetch[admin.Page](cmd.Context(), source)
				if err != nil {
					return err
				}
				slices.Reverse(page.Events)
				events = append(events, page.Events...)
			}
			slices.SortStableFunc(events, func(a, b state.Event) int { return a.Time.Compare(b.Time) })
			for _, event := range events {
				fmt.Fprintf(cmd.OutOrStdout(), "%s  %-13s %s\n", event.Time.Local().Format(time.DateTime), plain(string(event.Type)), plain(event.String()))
			}
			return nil
		},
	}
}
