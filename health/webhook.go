package health

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"example.com/breakwater/breaker"
	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/upstream/state"
)

const (
	webhookTimeout = 10 * time.Second
	webhookLease   = webhookTimeout + 5*time.Second
	// A scheduler looks for new events each webhookPollEvery. A claim also keeps the webhook's cursor from expiring.
	webhookPollEvery, webhookClaimEvery = 3 * time.Second, time.Hour
	// A new webhook starts with the events that are up to this old, so that it gets those of the first checks.
	webhookBacklog = 5 * time.Minute
	// An event that is still refused at this age is dropped, so that later events get through.
	webhookGiveUpAfter = 24 * time.Hour
)

var webhookBackoff = breaker.Backoff{First: time.Second, Max: 5 * time.Minute}

// outbox holds the events, and the webhook's position in them.
type outbox interface {
	Events(ctx context.Context, span state.Range) ([]state.Event, error)
	ClaimDelivery(ctx context.Context, holder string, now, until, since time.Time) (state.Delivery, error)
	AdvanceDelivery(ctx context.Context, holder string, d state.Delivery, until time.Time) error
}

// webhookPoll looks for new events before it claims the webhook's lease, so that an idle scheduler only reads.
type webhookPoll struct {
	// cursor is where the webhook was at claimedAt.
	cursor              string
	polledAt, claimedAt time.Time
}

func (p *webhookPoll) deliverIfDue(ctx context.Context, s *Scheduler) (err error) {
	if s.Roster.File().NotifyURL == "" || time.Since(p.polledAt) < webhookPollEvery {
		return nil
	}
	p.polledAt = time.Now()
	if p.cursor != "" && time.Since(p.claimedAt) < webhookClaimEvery {
		if waiting, err := s.Store.Events(ctx, state.Range{From: p.cursor, Forward: true, Limit: 1}); len(waiting) == 0 {
			return err
		}
	}
	p.claimedAt = time.Now()
	p.cursor, err = s.deliver(ctx)
	return err
}

// deliver posts the waiting events to the webhook, in order. The cursor moves
// only after the webhook has accepted an event, so each event arrives at least once.
func (s *Scheduler) deliver(ctx context.Context) (cursor string, _ error) {
	address := s.Roster.File().NotifyURL
	if address == "" {
		return "", nil
	}
	l := lease.New(webhookLease, s.Now)
	now, until := l.Term()
	// Event ids are in the store's own time.
	d, err := s.Store.ClaimDelivery(ctx, l.Holder, now, until, time.Now().Add(-webhookBacklog))
	if err != nil {
		return d.Cursor, err
	}
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}, Timeout: webhookTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	for {
		events, err := s.Store.Events(ctx, state.Range{From: d.Cursor, Forward: true, Limit: 1})
		if err != nil || len(events) == 0 || ctx.Err() != nil {
			return d.Cursor, errors.Join(err, s.Store.AdvanceDelivery(ctx, l.Holder, d, s.Now()))
		}
		event := events[0]
		if err := post(ctx, client, address, event); err != nil && s.Now().Sub(event.Time) < webhookGiveUpAfter {
			wait := webhookBackoff.Wait(d.Failures)
			d.Failures++
			s.Log.Warn("the webhook did not accept an event", "error", err, "retry_in", wait.Round(time.Millisecond).String())
			return d.Cursor, s.Store.AdvanceDelivery(ctx, l.Holder, d, s.Now().Add(wait)) // the lease enforces the wait
		} else if err != nil {
			s.Log.Error("giving up on an event that the webhook has refused for a day", "error", err, "id", event.ID)
		}
		d = state.Delivery{Cursor: event.ID}
		_, until = l.Term()
		if err := s.Store.AdvanceDelivery(ctx, l.Holder, d, until); err != nil {
			return d.Cursor, err
		}
	}
}

// Slack reads these three characters as markup, with which an upstream's text could mention a channel.
var plainText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// post sends one event. Its errors leave out the address, which is a secret.
func post(ctx context.Context, client *http.Client, address string, event state.Event) error {
	body, err := json.Marshal(struct {
		state.Event
		Text string `json:"text"`
	}{event, plainText.Replace("Breakwater: " + event.String())})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("notify_url is not a valid URL")
	}
	req.Header.Set("Content-Type", "application/json")
	res, err := client.Do(req)
	if err != nil {
		return errors.Unwrap(err) // the *url.Error around it quotes the address
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, 4<<10) // so that the connection can be reused
	if res.StatusCode/100 != 2 {
		return fmt.Errorf("it answered HTTP %d", res.StatusCode)
	}
	return nil
}
