package toolset

import (
	"bytes"
	"context"
	"strings"

	"example.com/breakwater/internal/protocol/sse"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/request/call"
	"example.com/breakwater/internal/request/listing"
	"example.com/breakwater/internal/upstream/catalogue"
)

// Filter implements listing.Toolset. The writer also marks results as private if callers' rules differ.
func (*Layer) Filter(ctx context.Context, w call.ResponseWriter, c call.Call) call.ResponseWriter {
	if c.Client.Caller.Private && c.Client.Era == call.Modern && c.Message.Method.Cacheable() {
		w = privateWriter{w}
	}
	if viewOf(c.Client, listing.Source{Upstream: c.Upstream.Upstream}).changesListing() {
		w = newFilterWriter(ctx, w, c)
	}
	return w
}

// Resume returns a handler that filters what next relays for a resumed request.
func (l *Layer) Resume(next call.Handler) call.Handler {
	return call.HandlerFunc(func(ctx context.Context, w call.ResponseWriter, c call.Call) error {
		return next.Serve(ctx, l.Filter(ctx, w, c), c)
	})
}

// filterWriter removes hidden tools from every response, and applies tool_settings to the others. A client that reuses an id
// can make a listing arrive as the answer to any request, and on any stream.
type filterWriter struct {
	call.ResponseWriter
	// method is that of the request, or "" if it is not known.
	method wire.Method
	// forRequest is clear on a GET stream.
	forRequest bool
	view       func() (view, error)
}

func newFilterWriter(ctx context.Context, w call.ResponseWriter, c call.Call) *filterWriter {
	return &filterWriter{w, c.Message.Method, c.Message.Kind == wire.Request, func() (view, error) { return loadView(ctx, c) }}
}

func (w *filterWriter) mayListTools(data []byte) bool {
	return w.method == wire.ListTools || w.method == "" || bytes.Contains(data, []byte(`"tools"`))
}

func (w *filterWriter) Rewrites(answer []byte) bool {
	return w.mayListTools(answer) || w.ResponseWriter.Rewrites(answer)
}

func (w *filterWriter) Send(event sse.Event) (err error) {
	if w.forRequest && wire.Inspect(event.Data).Kind == wire.Response { // it answers some other request
		if event.ID == "" {
			return nil
		}
		event.Data = nil // the client may still resume from its id
	}
	if event.Data, err = w.filter(event.Data); err != nil {
		return err
	}
	return w.ResponseWriter.Send(event)
}

func (w *filterWriter) Answer(event sse.Event, streamed bool) (err error) {
	if event.Data, err = w.filter(event.Data); err != nil {
		return err
	}
	return w.ResponseWriter.Answer(event, streamed)
}

func (w *filterWriter) filter(data []byte) ([]byte, error) {
	m := wire.Message{Raw: data}
	if !w.mayListTools(data) || !m.Get("result.tools").IsArray() {
		return data, nil
	}
	v, err := w.view()
	if err != nil {
		return nil, err
	}
	var visible []string
	for _, tool := range m.Get("result.tools").Array() {
		if name := tool.Get("name").Str; v.check(name) == nil {
			visible = append(visible, catalogue.WithSetting(tool.Raw, v.upstream.ToolSettings.Of(name)))
		}
	}
	return m.With("result.tools", "["+strings.Join(visible, ",")+"]").Raw, nil
}

// privateWriter keeps a shared cache from showing one caller's result to another.
type privateWriter struct{ call.ResponseWriter }

func (privateWriter) Rewrites([]byte) bool { return true }

func (w privateWriter) Answer(event sse.Event, streamed bool) error {
	if m := (wire.Message{Raw: event.Data}); m.Get("result.cacheScope").Exists() {
		event.Data = m.With("result.cacheScope", `"private"`).Raw
	}
	return w.ResponseWriter.Answer(event, streamed)
}
