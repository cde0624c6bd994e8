package catalogue

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/mend"
)

// Flaw is an entry that /mcp cannot list as the upstream wrote it. Its JSON form is stored.
type Flaw struct {
	Kind Kind `json:"kind"`
	// Name is the entry's name or URI. An entry that has none is named by its position, as in "#3".
	Name    string       `json:"name"`
	Outcome mend.Outcome `json:"outcome"`
	Problem string       `json:"problem"`
}

// FlawSummary is as much about a catalogue's flaws as is read with each status. Its JSON form is stored.
type FlawSummary struct {
	Counts map[mend.Outcome]int `json:"counts"`
	// Examples holds the first flaws of each outcome, with their text cut short.
	Examples []Flaw `json:"examples"`
}

const examplesPerOutcome = 8

func summarize(flaws []Flaw) (s FlawSummary) {
	if len(flaws) > 0 {
		s.Counts = map[mend.Outcome]int{}
	}
	for _, flaw := range flaws {
		s.Counts[flaw.Outcome]++
		if s.Counts[flaw.Outcome] <= examplesPerOutcome {
			flaw.Name, flaw.Problem = fmt.Sprintf("%.80s", flaw.Name), fmt.Sprintf("%.160s", flaw.Problem)
			s.Examples = append(s.Examples, flaw)
		}
	}
	return s
}

// mended is what /mcp makes of a catalogue's entries, before it qualifies their names.
type mended struct {
	entries map[Kind][]Entry
	flaws   []Flaw
}

// AllFlaws returns the entries that /mcp mends or leaves out.
func (c *Catalogue) AllFlaws() []Flaw { return slices.Clip(c.mended().flaws) }

func (c *Catalogue) mended() *mended {
	c.mendOnce.Do(func() {
		mender := mend.New(c.Server.Protocol)
		c.mending.entries = map[Kind][]Entry{}
		c.mending.add(Tools, c.Lists[Tools], mender.Tool)
		c.mending.add(Prompts, c.Lists[Prompts], mender.Prompt)
		c.mending.add(Resources, c.Lists[Resources], mender.Resource)
		c.mending.add(Templates, c.Lists[Templates], mender.Template)
	})
	return &c.mending
}

func (m *mended) add(kind Kind, list string, mendOne func(string) mend.Result) {
	first := map[string]string{}
	for i, item := range gjson.Parse(list).Array() {
		name := item.Get(kind.key()).Str
		if earlier, repeated := first[name]; repeated && name != "" {
			if earlier != item.Raw {
				m.flaws = append(m.flaws, Flaw{kind, name, mend.Mended, "it has a second definition, which is ignored"})
			}
			continue
		}
		first[name] = item.Raw
		result := mendOne(item.Raw)
		if result.Outcome != "" {
			m.flaws = append(m.flaws, Flaw{kind, cmp.Or(name, fmt.Sprint("#", i+1)), result.Outcome, result.Problem})
		}
		if result.Text != "" {
			m.entries[kind] = append(m.entries[kind], Entry{name, result.Text})
		}
	}
}
