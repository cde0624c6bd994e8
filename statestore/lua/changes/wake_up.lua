-- Adds a wake-up: a session has changed in a way that its open stream has to act on.
-- KEYS   the wake-ups (sessions scored by time)
-- ARGV   the session; now; the time before which wake-ups are dropped; their lifetime

redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])
keep_for(KEYS[1], ARGV[4])
return {}
