-- Adds a revocation, and drops those that no longer matter. Its time is made later than all
-- others, since an instance reads only what is newer than the last revocation that it has seen.
-- KEYS   the revocations, scored by their times
-- ARGV   the subject; now; the time before which entries are dropped
-- Result "at", the time that it was given

local latest = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
local at = string.format('%.0f', math.max(tonumber(ARGV[2]), tonumber(latest or '0') + 1))
redis.call('ZADD', KEYS[1], at, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])
return { 'at', at }
