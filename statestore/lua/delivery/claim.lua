-- Grants the lease on the webhook, if there is an event that it has yet to take.
-- KEYS   the delivery (a hash); the events
-- ARGV   the holder; now; the end of the lease; the cursor to begin with; the lifetime
-- Result the delivery's fields

local delivery, events, holder, now = KEYS[1], KEYS[2], ARGV[1], tonumber(ARGV[2])

redis.call('HSETNX', delivery, 'cursor', ARGV[4])
keep_for(delivery, ARGV[5])
local waiting = redis.call('XRANGE', events, '(' .. redis.call('HGET', delivery, 'cursor'), '+', 'COUNT', 1)
if #waiting > 0 and now >= number(delivery, 'until') then
  redis.call('HSET', delivery, 'holder', holder, 'until', ARGV[3])
end
return redis.call('HGETALL', delivery)
