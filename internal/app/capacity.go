package app

import (
	"example.com/breakwater/internal/capacity/descriptors"
	"example.com/breakwater/internal/capacity/memory"
	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/telemetry"
)

func newBudget(s config.Settings) *memory.Budget {
	limit := s.MaxBuffered
	if limit == 0 {
		limit = memory.DefaultLimit()
	}
	return memory.NewBudget(limit, min(descriptors.ProcessLimit()/4, 2000)) // each request that waits holds a descriptor
}

// capacity returns how much of each limit the instance is using.
func (a *App) capacity() telemetry.Capacity {
	c := telemetry.Capacity{
		Held: a.dispatcher.Waiting(), Concurrency: map[string]telemetry.Concurrency{}, Descriptors: map[string]int{}, DescriptorLimit: a.descriptors.Limit(),
		Memory: a.registry.Memory.Usage(), StoreQueue: a.store.Waiting(), EvictedSessions: a.store.Evicted(), DroppedRecords: a.observer.history.Dropped(),
	}
	loads := a.limiter.Loads()
	for _, u := range a.registry.Snapshot().All {
		if held := a.descriptors.HeldFor(u.Name); held > 0 {
			c.Descriptors[u.Name] = held
		}
		if u.MaxConcurrency > 0 {
			c.Concurrency[u.Name] = telemetry.Concurrency{Load: loads[u.Name], Limit: u.MaxConcurrency}
		}
	}
	return c
}
