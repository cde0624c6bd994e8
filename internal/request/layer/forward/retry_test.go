package forward

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/upstream"
)

// TestRetryRules is the table "A call runs at most once" in docs/guarantees.md, row by row, followed by its limits.
func TestRetryRules(t *testing.T) {
	type fault = upstream.Error
	const notSent, maybeSent, relayed, resumable, answered = call.NotSent, call.MaybeSent, call.Relayed, call.Resumable, call.Answered
	const no, yes, heal = "give up", "resend", "heal and resend"
	for _, row := range []struct {
		what                 string
		try                  int
		err                  fault
		progress             call.Progress
		healed, probablyDown bool
		// What follows for a request that may change something, and for one that is safe to repeat.
		write, read string
	}{
		// It was never delivered, or the session was lost.
		{"no connection", 1, fault{Fault: upstream.Unreachable}, notSent, false, false, yes, yes},
		{"a reset while healing", 1, fault{Fault: upstream.Broken, Unsent: true}, notSent, false, false, yes, yes},
		{"a 5xx while healing", 1, fault{Fault: upstream.ServerError, Unsent: true}, notSent, false, false, yes, yes},
		{"a lost session", 1, fault{Fault: upstream.SessionLost}, notSent, false, false, heal, heal},
		{"a session that is lost again", 2, fault{Fault: upstream.SessionLost}, notSent, true, false, heal, heal},

		// A reset or a 5xx.
		{"a reset", 1, fault{Fault: upstream.Broken}, maybeSent, false, false, no, yes},
		{"a 5xx", 1, fault{Fault: upstream.ServerError}, maybeSent, false, false, no, yes},
		{"a reset after a notification", 1, fault{Fault: upstream.Broken}, relayed, false, false, no, no},
		{"a reset after an event id", 1, fault{Fault: upstream.Broken}, resumable, false, false, no, no},
		{"a reset within the answer", 1, fault{Fault: upstream.Broken}, answered, false, false, no, no},
		{"a lost session after a notification", 1, fault{Fault: upstream.SessionLost}, relayed, false, false, no, no},

		// Its timeout passed.
		{"a timeout", 1, fault{Fault: upstream.Timeout}, maybeSent, false, false, no, no},

		// Another try would end in the same way. A refused token has been refreshed by package upstream already.
		{"429", 1, fault{Fault: upstream.Throttled}, notSent, false, false, no, no},
		{"503 with Retry-After", 1, fault{Fault: upstream.ServerError, RetryAfter: time.Second}, maybeSent, false, false, no, no},
		{"401", 1, fault{Fault: upstream.Unauthorized}, notSent, false, false, no, no},
		{"no credentials", 1, fault{Fault: upstream.NoCredentials}, notSent, false, false, no, no},
		{"no answer from the issuer", 1, fault{Fault: upstream.IssuerUnavailable}, notSent, false, false, no, no},
		{"403", 1, fault{Fault: upstream.Forbidden}, notSent, false, false, no, no},
		{"too little scope", 1, fault{Fault: upstream.NeedsScope}, notSent, false, false, no, no},
		{"413", 1, fault{Fault: upstream.RequestTooLarge}, notSent, false, false, no, no},
		{"no MCP endpoint", 1, fault{Fault: upstream.WrongAddress}, notSent, false, false, no, no},
		{"400", 1, fault{Fault: upstream.Rejected}, notSent, false, false, no, no},
		{"not JSON-RPC", 1, fault{Fault: upstream.Malformed}, maybeSent, false, false, no, no},
		{"a message that is too large", 1, fault{Fault: upstream.MessageTooLarge}, maybeSent, false, false, no, no},
		{"a question that cannot be held", 1, fault{Fault: upstream.NotDetached}, maybeSent, false, false, no, no},
		{"the client has left", 1, fault{Fault: upstream.Abandoned}, maybeSent, false, false, no, no},

		// There are at most two more tries. If only the last finds the session lost, it is still healed.
		{"no connection on the second try", 2, fault{Fault: upstream.Unreachable}, notSent, false, false, yes, yes},
		{"no connection on the third try", 3, fault{Fault: upstream.Unreachable}, notSent, false, false, no, no},
		{"a loss that the third try finds", 3, fault{Fault: upstream.SessionLost}, notSent, false, false, heal, heal},
		{"the same, but healed before", 3, fault{Fault: upstream.SessionLost}, notSent, true, false, no, no},
		{"the same, but found while healing", 3, fault{Fault: upstream.SessionLost, Unsent: true}, notSent, false, false, no, no},
		{"the same, but an earlier try may have run", 3, fault{Fault: upstream.SessionLost}, maybeSent, false, false, no, no},
		{"a loss that the extra try finds", 4, fault{Fault: upstream.SessionLost}, notSent, false, false, no, no},

		// An upstream whose circuit is open, or on trial, gets one try. Healing is no retry.
		{"no connection on trial", 1, fault{Fault: upstream.Unreachable}, notSent, false, true, no, no},
		{"a lost session on trial", 1, fault{Fault: upstream.SessionLost}, notSent, false, true, heal, heal},
	} {
		steps := map[step]string{giveUp: no, resend: yes, healAndResend: heal}
		try := failedTry{number: row.try, err: &row.err, progress: row.progress, healed: row.healed, probablyDown: row.probablyDown}
		assert.Equal(t, row.write, steps[nextStep(try)], "a write, after %s", row.what)
		try.repeatable = true
		assert.Equal(t, row.read, steps[nextStep(try)], "a read, after %s", row.what)
	}
}

// With another endpoint to go to, or a restart to wait for, a call is handed back in place of being sent again.
func TestWhatIsHandedBack(t *testing.T) {
	for _, row := range []struct {
		what        string
		err         upstream.Error
		progress    call.Progress
		write, read step
	}{
		{"no connection", upstream.Error{Fault: upstream.Unreachable}, call.NotSent, handBack, handBack},
		{"one of not_run_statuses", upstream.Error{Fault: upstream.ServerError, Unsent: true}, call.NotSent, handBack, handBack},
		{"no MCP endpoint", upstream.Error{Fault: upstream.WrongAddress}, call.NotSent, handBack, handBack},
		{"a 5xx", upstream.Error{Fault: upstream.ServerError}, call.MaybeSent, giveUp, handBack},
		{"a reset", upstream.Error{Fault: upstream.Broken}, call.MaybeSent, giveUp, handBack},
		{"a reset after a notification", upstream.Error{Fault: upstream.Broken}, call.Relayed, giveUp, giveUp},
		{"a timeout", upstream.Error{Fault: upstream.Timeout}, call.MaybeSent, giveUp, giveUp},
		{"429", upstream.Error{Fault: upstream.Throttled}, call.NotSent, giveUp, giveUp},
		{"a lost session", upstream.Error{Fault: upstream.SessionLost}, call.NotSent, healAndResend, healAndResend},
	} {
		try := failedTry{number: 1, err: &row.err, progress: row.progress, betterElsewhere: true}
		assert.Equal(t, row.write, nextStep(try), "a write, after %s", row.what)
		try.repeatable = true
		assert.Equal(t, row.read, nextStep(try), "a read, after %s", row.what)
	}
}
