-- Adds a caller to the index.
-- KEYS   the callers' names (a sorted set), and their emails (a hash)
-- ARGV   the name; the email, or "" to leave it as it is

redis.call('ZADD', KEYS[1], 0, ARGV[1])
if ARGV[2] ~= '' then
  redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
end
return {}
