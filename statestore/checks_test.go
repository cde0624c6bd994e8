package statestore

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
	"example.com/breakwater/internal/upstream/state"
)

// lease claims the check at the given second, for five seconds.
func (f *fixture) lease(holder string, second time.Duration, force bool) (state.Lease, error) {
	lease := state.Lease{Key: docs, Holder: holder, Until: f.at((second + 5) * time.Second)}
	_, err := f.ClaimCheck(f.t.Context(), lease, f.at(second*time.Second), force)
	return lease, err
}

// finish stores a result under a lease of its own.
func (f *fixture) finish(result state.CheckResult) state.Status {
	f.t.Helper()
	lease, err := f.lease("any", 20, true)
	require.NoError(f.t, err)
	result.At = f.at(20 * time.Second)
	require.NoError(f.t, f.FinishCheck(f.t.Context(), lease, result))
	return f.status(f.now)
}

func (f *fixture) status(now time.Time) (status state.Status) {
	b := f.Batch()
	b.ReadStatuses([]breaker.Key{docs}, now, func(read []state.Status, err error) {
		require.NoError(f.t, err)
		status = read[0]
	})
	b.Send(f.t.Context())
	return status
}

func (f *fixture) messages(span state.Range) (messages []string) {
	events, err := f.Events(f.t.Context(), span)
	require.NoError(f.t, err)
	for _, event := range events {
		messages = append(messages, event.Message)
	}
	return messages
}

var checkContract = map[string]func(*testing.T, *fixture){
	"a check is claimed once, when it is due": func(t *testing.T, f *fixture) {
		require.NoError(t, f.Schedule(t.Context(), map[breaker.Key]time.Time{docs: f.at(time.Second)}))
		require.NoError(t, f.Schedule(t.Context(), map[breaker.Key]time.Time{docs: f.at(time.Hour)}), "it is never put off")
		agenda, err := f.Agenda(t.Context(), f.now, f.now)
		require.NoError(t, err)
		require.True(t, agenda.First)
		require.Empty(t, agenda.Due)
		require.Equal(t, f.at(time.Second).UnixMicro(), agenda.Next.UnixMicro())

		_, err = f.lease("early", 0, false)
		require.ErrorIs(t, err, state.ErrOvertaken)
		_, err = f.lease("a", 1, false)
		require.NoError(t, err)
		_, err = f.lease("b", 2, false)
		require.ErrorIs(t, err, state.ErrOvertaken)
	},
	"a lease that has expired or been taken changes nothing": func(t *testing.T, f *fixture) {
		frozen, _ := f.lease("frozen", 0, true)
		late := state.CheckResult{At: f.at(6 * time.Second), Record: &state.Record{Failures: 9}, Events: []state.Event{{Message: "late"}}}
		require.ErrorIs(t, f.RenewCheck(t.Context(), frozen, late.At), state.ErrOvertaken)
		require.ErrorIs(t, f.FinishCheck(t.Context(), frozen, late), state.ErrOvertaken)

		_, err := f.lease("next", 6, false)
		require.NoError(t, err)
		late.At = f.now // even by its own clock
		require.ErrorIs(t, f.FinishCheck(t.Context(), frozen, late), state.ErrOvertaken)
		require.Zero(t, f.status(f.now).Record)
		require.Empty(t, f.messages(state.Range{Limit: 9}))
	},
	"a result comes back as it was stored": func(t *testing.T, f *fixture) {
		listed := catalogue.New(catalogue.Server{Name: "s"}, `{"a":1.10}`, map[catalogue.Kind]string{
			catalogue.Tools: `[{"big":9007199254740993}]`, catalogue.Prompts: "[]", catalogue.Resources: "[]", catalogue.Templates: "[]",
		})
		opened := upstream.Session{ID: "up", Version: "2025-11-25"}
		status := f.finish(state.CheckResult{
			Record: &state.Record{Connection: state.Ready}, CheckSession: &opened, Catalogue: listed, Events: []state.Event{{Message: "1"}, {Message: "2"}},
		})
		require.Equal(t, state.Ready, status.Record.Connection)
		require.Equal(t, opened, status.CheckSession)
		require.Equal(t, listed.Summary, status.Catalogue)
		loaded, err := f.LoadCatalogue(t.Context(), docs)
		require.NoError(t, err)
		require.Equal(t, listed.Summary, loaded.Summary)
		require.Equal(t, listed.Handshake, loaded.Handshake)
		require.Equal(t, listed.Lists, loaded.Lists)
		require.Equal(t, listed.AllFlaws(), loaded.AllFlaws())
		require.Equal(t, []string{"2", "1"}, f.messages(state.Range{Limit: 9}))
	},
	"two passed checks close a circuit, unless a trial comes between": func(t *testing.T, f *fixture) {
		f.trip()
		require.Equal(t, breaker.Open, f.finish(state.CheckResult{Passed: true}).Circuit.State)
		trial, _ := f.claim("trial", 20)
		f.fail("trial", trial.Generation, 20)
		require.Equal(t, breaker.Open, f.finish(state.CheckResult{Passed: true}).Circuit.State)
		require.Equal(t, breaker.Closed, f.finish(state.CheckResult{Passed: true}).Circuit.State)
		require.Len(t, f.messages(state.Range{Limit: 9}), 2, "it opened, and it closed")
	},
	"a call that succeeded during the checks refutes them": func(t *testing.T, f *fixture) {
		f.read(f.at(2 * time.Second))
		outage := state.CheckResult{SilentSince: f.at(time.Second), OpenUntil: f.at(time.Hour), Admin: &state.Admin{State: state.AutoDisabled}}
		status := f.finish(outage)
		require.Equal(t, breaker.Closed, status.Circuit.State)
		require.Empty(t, status.Admin.State)

		outage.SilentSince = f.at(3 * time.Second)
		status = f.finish(outage)
		require.Equal(t, breaker.Open, status.Circuit.State)
		require.Equal(t, state.AutoDisabled, status.Admin.State)
	},
	"a request for a check is not lost during another check": func(t *testing.T, f *fixture) {
		lease, _ := f.lease("a", 0, true)
		require.NoError(t, f.RecordTraffic(t.Context(), docs, state.Traffic{At: f.now, Wake: true}))
		require.NoError(t, f.FinishCheck(t.Context(), lease, state.CheckResult{At: f.now, Next: f.at(time.Hour)}))
		_, err := f.lease("b", 1, false)
		require.NoError(t, err)
	},
	"recent calls are those of five minutes, and errors the last hundred": func(t *testing.T, f *fixture) {
		for minute := range 110 {
			problem := &state.Event{Message: strconv.Itoa(minute)}
			traffic := state.Traffic{At: f.at(time.Duration(minute) * time.Minute), Tally: state.Tally{Calls: 10, Failed: 1}, Error: problem}
			require.NoError(t, f.RecordTraffic(t.Context(), docs, traffic))
		}
		status := f.status(f.at(110 * time.Minute))
		require.Equal(t, state.Tally{Calls: 1100, Failed: 110}, status.Calls)
		require.Equal(t, state.Tally{Calls: 40, Failed: 4}, status.Recent)
		require.Equal(t, "109", status.LastError.Message)
		errors, err := f.Errors(t.Context(), docs, state.Range{Limit: 1000})
		require.NoError(t, err)
		require.Len(t, errors, 100)
	},
}

var operatorContract = map[string]func(*testing.T, *fixture){
	"a decision needs the state that it was made on, and ends any check": func(t *testing.T, f *fixture) {
		lease, _ := f.lease("a", 0, true)
		decision := state.Decision{At: f.now, Admin: state.Admin{State: state.Disabled}, Event: state.Event{Message: "off"}}
		require.NoError(t, f.Decide(t.Context(), docs, decision))
		require.ErrorIs(t, f.Decide(t.Context(), docs, decision), state.ErrOvertaken)
		require.ErrorIs(t, f.FinishCheck(t.Context(), lease, state.CheckResult{At: f.now}), state.ErrOvertaken)
		require.Equal(t, state.Disabled, f.status(f.now).Admin.State)
		require.Equal(t, []string{"off"}, f.messages(state.Range{Limit: 9}))
	},
	"a damaged admin state lets no call through": func(t *testing.T, f *fixture) {
		require.NoError(t, f.server.Client.HSet(t.Context(), f.keys.admin(), "docs", "{").Err())
		require.False(t, f.status(f.now).Admin.State.Serves())
	},
	"definitions are swapped whole, and removed with all they left": func(t *testing.T, f *fixture) {
		read := func(known string) (d state.Definitions) {
			b := f.Batch()
			b.ReadDefinitions(known, func(got state.Definitions, _ error) { d = got })
			b.Send(t.Context())
			return d
		}
		d := state.Decision{At: f.now, Admin: state.Admin{State: state.Quarantined}, Reset: true}
		require.NoError(t, f.Define(t.Context(), docs, "", "one", d))
		require.ErrorIs(t, f.Define(t.Context(), docs, "", "two", d), state.ErrOvertaken)
		require.NoError(t, f.Define(t.Context(), docs, "one", "two", d))
		require.Equal(t, map[string]string{"docs": "two"}, read("").Stored)
		require.Empty(t, read(read("").Revision).Stored)

		f.trip()
		require.NoError(t, f.Undefine(t.Context(), docs, d))
		require.Empty(t, read("").Stored)
		require.Empty(t, f.server.Keys(t, f.keys.prefix+":*docs*"))
		require.Empty(t, f.status(f.now).Admin.State)
	},
	"the webhook has one holder, and only while events wait": func(t *testing.T, f *fixture) {
		claim := func(holder string) (state.Delivery, error) {
			return f.ClaimDelivery(t.Context(), holder, f.now, f.at(time.Minute), f.at(-time.Minute))
		}
		_, err := claim("idle")
		require.ErrorIs(t, err, state.ErrOvertaken)
		f.finish(state.CheckResult{Events: []state.Event{{Message: "1"}, {Message: "2"}}})
		d, err := claim("a")
		require.NoError(t, err)
		_, err = claim("b")
		require.ErrorIs(t, err, state.ErrOvertaken)

		events, err := f.Events(t.Context(), state.Range{From: d.Cursor, Forward: true, Limit: 1})
		require.NoError(t, err)
		require.NoError(t, f.AdvanceDelivery(t.Context(), "a", state.Delivery{Cursor: events[0].ID}, f.now))
		d, err = claim("b")
		require.NoError(t, err)
		require.Equal(t, []string{"2"}, f.messages(state.Range{From: d.Cursor, Forward: true, Limit: 9}))
		require.ErrorIs(t, f.AdvanceDelivery(t.Context(), "a", d, f.now), state.ErrOvertaken)
	},
}
