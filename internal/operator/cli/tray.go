package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/upstream/state"
)

// tray writes a menu in the part of the plug-in format that xbar, SwiftBar and Argos share.
type tray struct {
	io.Writer
	gateway *remote
	// command comes before the arguments of each action.
	command []string
}

func newTray(out io.Writer, g *remote, via string) tray {
	self, _ := os.Executable() // or else PATH has to do
	t := tray{out, g, []string{cmp.Or(via, self, "breakwater")}}
	if via == "" && g.url != nil && shellSafe.MatchString(g.url.String()) { // an action does not get the plug-in's environment
		t.command = append(t.command, "--url", g.url.String())
	}
	return t
}

// Argos hands an action to a shell as it is.
var shellSafe = regexp.MustCompile(`^[\w:./-]+$`)

// A bar begins an item's settings, and Argos reads markup and escapes. xbar refuses the settings that would turn those off.
var inert = strings.NewReplacer("|", "¦", "<", "‹", ">", "›", "&", "＆", `\`, "⧵")

func (t tray) item(depth int, text string, settings ...string) {
	text = strings.TrimLeft(inert.Replace(plain(text)), "- ")
	fmt.Fprintf(t, "%s%.160s | %s\n", strings.Repeat("--", depth), text, strings.Join(append(settings, "emojize=false", "ansi=false"), " "))
}

func (t tray) marked(tone tone, text string) {
	t.item(0, strings.Replace(tone.mark, "-", "–", 1)+" "+text, "color="+tone.web)
}

func (t tray) show(r health.Report, err error) {
	switch ailing := r.Totals.Unhealthy + r.Totals.Degraded; {
	case err != nil:
		t.marked(bad, "MCP ?")
	case ailing > 0:
		t.marked(worst(r), fmt.Sprint("MCP ", ailing))
	default:
		t.marked(worst(r), "MCP")
	}
	fmt.Fprintln(t, "---")
	if err != nil {
		t.marked(bad, err.Error())
	} else {
		for _, notice := range notices(r) {
			t.marked(notice.tone, notice.cells[0])
		}
	}
	for _, e := range r.Upstreams {
		t.upstream(e)
	}
	fmt.Fprintln(t, "---")
	if t.gateway.url != nil && shellSafe.MatchString(t.gateway.at("ui").String()) {
		t.item(0, "Open the dashboard", "href="+t.gateway.at("ui").String())
	}
	t.item(0, "Refresh", "refresh=true")
}

func (t tray) upstream(e health.Entry) {
	if t.marked(toneOf(e.Health), e.Name+": "+e.Health.Summary); e.Health.Detail != "" {
		t.item(1, e.Health.Detail)
	}
	var verbs []string
	if words := strings.Fields(e.Health.Command); len(words) > 1 {
		verbs = append(verbs, strings.Replace(words[1], "approve", "tools", 1)) // one click must not accept what nobody has read
	}
	if e.State.Serves() && e.Connection != state.NeedsReauth {
		verbs = append(verbs, "restart")
	}
	if e.State.Serves() {
		verbs = append(verbs, "disable")
	}
	verbs = append(verbs, "tools", "logs")
	for i, verb := range verbs {
		if trayLabels[verb] != "" && slices.Index(verbs, verb) == i && shellSafe.MatchString(e.Name) {
			t.action(verb, e.Name, i == 0 && e.Health.Command != "")
		}
	}
}

var trayLabels = map[string]string{
	"enable": "Enable", "disable": "Disable", "restart": "Restart", "login": "Sign in",
	"status": "Show what to correct", "tools": "Review tools", "logs": "View logs",
}

// action has an arrow if it is the one that the verdict calls for.
func (t tray) action(verb, name string, calledFor bool) {
	program := t.command[0]
	if !shellSafe.MatchString(program) {
		program = `"` + program + `"`
	}
	settings := []string{"bash=" + program}
	for i, arg := range slices.Concat([]string{verb, name}, t.command[1:]) {
		settings = append(settings, fmt.Sprintf("param%d=%s", i+1, arg))
	}
	prints := verb == "status" || verb == "tools" || verb == "logs"
	t.item(1, map[bool]string{true: "→ "}[calledFor]+trayLabels[verb], append(settings, fmt.Sprint("terminal=", prints), "refresh=true")...)
}
