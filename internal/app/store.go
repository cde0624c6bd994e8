package app

import (
	"context"
	"errors"
	"time"

	"example.com/breakwater/internal/clock"
	"example.com/breakwater/internal/fleet"
	"example.com/breakwater/internal/platform/cloud"
	"example.com/breakwater/statestore"
)

var errNoRedis = errors.New("BREAKWATER_REDIS_URL is not set; point it at a Redis, such as redis://127.0.0.1:6379")

// openStore tries for as long as RedisWait allows, since Redis is often started at the same moment as the gateway.
func (o Options) openStore(ctx context.Context) (*statestore.Store, error) {
	const pause = 500 * time.Millisecond
	if o.Settings.RedisURL == "" {
		return nil, errNoRedis
	}
	waiting, cancel := context.WithTimeout(ctx, o.RedisWait)
	defer cancel()
	for first := true; ; first = false {
		store, err := statestore.Open(ctx, o.storeOptions())
		mayComeUp := errors.Is(err, fleet.ErrStoreUnavailable) && !statestore.IsRefusal(err)
		if !mayComeUp || waiting.Err() != nil {
			return store, err
		}
		if first {
			o.Log.Warn("waiting for Redis", "at_most", o.RedisWait.String(), "error", err)
		}
		if clock.Sleep(waiting, pause) != nil {
			return nil, err
		}
	}
}

func (o Options) storeOptions() statestore.Options {
	store := statestore.Options{URL: o.Settings.RedisURL, Mode: o.Settings.RedisMode, Prefix: o.Settings.KeyPrefix, Log: o.Log}
	if cache := o.Settings.RedisIAMCache; cache.Name != "" {
		store.Tokens = cloud.CacheTokens{Cache: cache}
	}
	return store
}
