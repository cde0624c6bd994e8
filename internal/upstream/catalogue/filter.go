package catalogue

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
)

// Filtered returns the catalogue without the tools that a filter hides.
func (c *Catalogue) Filtered(filter config.ToolFilter) *Catalogue {
	if filter.IsZero() {
		return c
	}
	isCurrent := func(last *filteredCatalogue) bool { return last.filter.Equal(filter) }
	return derive(&c.filtered, &c.deriving, isCurrent, func() *filteredCatalogue {
		return &filteredCatalogue{filter, c.WithTools(c.Lists[Tools], filter)}
	}).result
}

// derive returns the cached value if it is current. Otherwise one goroutine builds a new value, and the others wait for it.
func derive[T any](cached *atomic.Pointer[T], making *sync.Mutex, isCurrent func(*T) bool, build func() *T) *T {
	if last := cached.Load(); last != nil && isCurrent(last) {
		return last
	}
	making.Lock()
	defer making.Unlock()
	if last := cached.Load(); last == nil || !isCurrent(last) {
		cached.Store(build())
	}
	return cached.Load()
}

// filteredCatalogue is the result of the last call of Filtered.
type filteredCatalogue struct {
	filter config.ToolFilter
	result *Catalogue
}

// WithTools returns the catalogue with another list of tools, less those that a filter hides.
// It returns c itself if the tools are the same.
func (c *Catalogue) WithTools(list string, filter config.ToolFilter) *Catalogue {
	var kept []string
	for _, tool := range gjson.Parse(list).ForEach {
		if filter.HiddenBy(tool.Get("name").Str) == "" {
			kept = append(kept, tool.Raw)
		}
	}
	if jsonArray(kept) == string(c.List(Tools)) {
		return c
	}
	return New(c.Server, c.Handshake, c.listsWithTools(kept))
}

func (c *Catalogue) listsWithTools(tools []string) map[Kind]string {
	lists := map[Kind]string{}
	maps.Copy(lists, c.Lists)
	lists[Tools] = jsonArray(tools)
	return lists
}

func jsonArray(items []string) string { return "[" + strings.Join(items, ",") + "]" }
