-- Reads a hash.
-- KEYS   the hash
-- Result its fields
return redis.call('HGETALL', KEYS[1])
