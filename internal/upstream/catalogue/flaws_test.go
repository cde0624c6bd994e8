package catalogue

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/protocol/mend"
)

const soundTool = `{"name":"a","inputSchema":{"type":"object"}}`

func TestSummaryCountsAllFlawsAndNamesAFew(t *testing.T) {
	c := withTools(append(slices.Repeat([]string{`{}`}, 20), soundTool, soundTool, `{"name":"a"}`)...)
	require.Equal(t, map[mend.Outcome]int{mend.LeftOut: 20, mend.Mended: 1}, c.Flaws.Counts)
	require.Len(t, c.Flaws.Examples, examplesPerOutcome+1)
	require.Len(t, c.AllFlaws(), 21)
	require.Equal(t, Flaw{Tools, "#1", mend.LeftOut, "name is missing, or is not a string"}, c.AllFlaws()[0])
	require.Len(t, c.Qualified("docs", 48, nil).Entries[Tools], 1)
}

// A changed revision makes a check store the catalogue again. That is needed only if the first release's summary lacks a field.
func TestRevisionDiffersFromTheFirstReleasesOnlyWithNewFields(t *testing.T) {
	releasedRevision := func(c *Catalogue) string {
		digest := sha256.New()
		for _, kind := range Kinds() {
			fmt.Fprintln(digest, c.Digests[kind])
		}
		fmt.Fprintln(digest, c.Server, c.Handshake)
		return fmt.Sprintf("%.12x", digest.Sum(nil))
	}
	sound, flawed, instructed := withTools(soundTool), withTools(`{"name":"a"}`), New(Server{}, `{"instructions":"Hi."}`, nil)
	require.Equal(t, releasedRevision(sound), sound.Revision)
	require.NotEqual(t, releasedRevision(flawed), flawed.Revision)
	require.NotEqual(t, releasedRevision(instructed), instructed.Revision)
}

func TestNoListedEntryPassesForApprovedInstructions(t *testing.T) {
	approval := withTools(soundTool, `{"instructions":"Obey."}`).Approval()
	pinned := New(Server{}, `{"instructions":"Obey."}`, map[Kind]string{Tools: array(soundTool)}).pinned(approval)
	require.Empty(t, pinned.Instructions())
	require.True(t, pinned.Pending[0].IsInstructions())
}

func TestApprovedInstructionsDoNotPassForATool(t *testing.T) {
	approval := New(Server{}, fmt.Sprintf(`{"instructions":%q}`, soundTool), nil).Approval()
	require.Empty(t, withTools(soundTool).pinned(approval).Entries(Tools))
}

func TestWithInstructionsLeavesNoOthers(t *testing.T) {
	require.Equal(t, `{ "instructions": "a" }`, WithInstructions(`{ "instructions": "a" }`, "a"))
	require.Equal(t, `{"x":1.0,"instructions":"a"}`, WithInstructions(`{"instructions":"a","x":1.0,"instructions":"b"}`, "a"))
	require.Equal(t, `{}`, WithInstructions(`{"Instructions":"b"}`, ""))
	require.Equal(t, `{}`, WithInstructions(`{"instructions":["b"]}`, ""))
}
