// Package translate is the layer that lets a client of either era use an upstream of either. It
// sets the era and the session of a call's upstream. If the eras differ, it passes on new calls,
// and wraps the writer. Package era does the rewriting of single messages.
package translate

import (
	"context"
	"errors"
	"net/http"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/mailbox"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/detach"
	"example.com/breakwater/internal/request/upstreamsession"
	"example.com/breakwater/internal/upstream"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Layer translates the calls that Next sends.
type Layer struct {
	Next call.Handler
	// Handshake opens and ends an upstream session, to learn what a legacy upstream offers.
	Handshake func(context.Context, call.Call) (upstream.Handshake, error)
	// Subscribe serves subscriptions/listen for a legacy upstream.
	Subscribe call.Handler
	Sessions  *upstreamsession.Manager
	Detached  *detach.Calls
	Mail      mailbox.Service
}

// Serve implements call.Handler. If the upstream turns out to be of the other era than expected, it tries once more.
func (l *Layer) Serve(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	c.Upstream.Era = c.Client.Era
	if c.Client.Era == call.Legacy {
		c = l.Sessions.Attach(ctx, c)
	}
	err := l.byEra(ctx, w, c)
	if errors.Is(err, call.ErrOtherEra) && c.OpensSession() {
		err = l.initializeOnModern(ctx, w, c)
	} else if errors.Is(err, call.ErrOtherEra) {
		err = l.byEra(ctx, w, c)
	}
	if errors.Is(err, call.ErrOtherEra) {
		return c.Explain(&upstream.Error{Fault: upstream.Rejected, Description: "turns down both eras of the protocol"})
	}
	return err
}

// byEra picks the translation, going by what is known of the upstream's era. An upstream with a shared
// session takes the translated path from either era, since that path keeps its clients apart.
func (l *Layer) byEra(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	switch {
	case c.Client.Era == call.Modern && (c.Upstream.Version().Legacy() || c.Upstream.SharesSession()):
		return l.modernToLegacy(ctx, w, c)
	case c.Client.Era == call.Modern:
		return l.sendModern(ctx, w, c)
	case c.OpensSession() && (c.Upstream.Protocol.Modern() || c.Upstream.SharesSession()):
		return call.ErrOtherEra
	case !c.OpensSession() && (c.Upstream.Session.Record().Upstream.Version.Modern() || c.Upstream.SharesSession()):
		return l.legacyToModern(ctx, w, c)
	default:
		return l.Next.Serve(ctx, w, c)
	}
}

// sendAsModernClient sends a legacy client's message, which is modern by now, to a legacy upstream with session_mode: shared.
// Modern clients always share a session, so their path already keeps each client's ids, progress and questions apart.
func (l *Layer) sendAsModernClient(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	c.Client.Era, c.Client.Session, c.Message.Version = call.Modern, nil, wire.LatestModern
	return l.Serve(ctx, w, c)
}

// sendModern sends a modern message, and returns call.ErrOtherEra if the upstream turns out to be of the legacy era.
func (l *Layer) sendModern(ctx context.Context, w call.ResponseWriter, c call.Call) error {
	m, u := c.Message, c.Upstream
	translatesAlways := u.Translation == config.TranslateAlways
	mustKnowEra := m.Method == wire.Discover && (c.Client.Era == call.Legacy || translatesAlways)
	if mustKnowEra && u.Version() == "" && u.DetectLegacy(ctx, u.Client()) {
		return call.ErrOtherEra
	}
	err := l.Next.Serve(ctx, w, c)
	rejection, _ := errors.AsType[*call.Rejection](err)
	clientFallsBack := m.Method == wire.Discover && !translatesAlways
	if rejection == nil || rejection.Status != http.StatusBadRequest || clientFallsBack {
		return err
	}
	// A legacy server refuses a modern request before it looks at the method.
	body := rejection.Body
	understood := body.Failed && body.ID.Matches(m.ID) && body.ErrorCode() != wire.CodeUnsupportedVersion && body.ErrorCode() != wire.CodeInvalidRequest
	if !understood && u.DetectLegacy(ctx, u.Client()) {
		return call.ErrOtherEra
	}
	return err
}

// definition returns the catalogue's definition of the tool that is being called, or "".
func definition(ctx context.Context, c call.Call) string {
	if c.Message.Method != wire.CallTool {
		return ""
	}
	approved, err := c.Upstream.ApprovedCatalogue(ctx)
	if err != nil {
		return ""
	}
	return approved.Find(catalogue.Tools, c.Message.Name)
}
