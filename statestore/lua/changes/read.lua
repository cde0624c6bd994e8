-- Reads the change feed, which open streams and listings wait on.
-- KEYS   the events; and optionally the wake-ups
-- Result each woken session with its time, and ":event", the id of the latest event

local list = KEYS[2] and redis.call('ZRANGE', KEYS[2], 0, -1, 'WITHSCORES') or {}
local latest = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
return with(list, ':event', latest and latest[1] or '')
