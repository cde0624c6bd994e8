-- Removes a caller from the index.
-- KEYS   the callers' names (a sorted set), and their emails (a hash); a receipt
-- ARGV   the name; the receipt's lifetime
-- Result "listed", if the index had the caller

redis.call('HDEL', KEYS[2], ARGV[1])
if redis.call('ZREM', KEYS[1], ARGV[1]) == 1 then
  redis.call('SET', KEYS[3], '1', 'PX', ARGV[2])
end
return { 'listed', redis.call('GET', KEYS[3]) or '' }
