-- Stores the webhook's cursor, and moves the expiry of the lease.
-- KEYS   the delivery
-- ARGV   the holder; the cursor; the failures in a row; the end of the lease
-- Result "applied" if the holder still had the lease

if redis.call('HGET', KEYS[1], 'holder') ~= ARGV[1] then
  return {}
end
redis.call('HSET', KEYS[1], 'cursor', ARGV[2], 'failures', ARGV[3], 'until', ARGV[4])
return { 'applied', '1' }
