-- Grants the lease on the webhook, if an event is waiting for delivery.
-- KEYS   the delivery (a hash); the events
-- ARGV   the holder; now; the end of the lease; the cursor to begin with; the lifetime
-- Result the delivery's fields

local delivery, events = KEYS[1], KEYS[2]

redis.call('HSETNX', delivery, 'cursor', ARGV[4])
keep_for(delivery, ARGV[5])
local waiting = redis.call('XRANGE', events, '(' .. redis.call('HGET', delivery, 'cursor'), '+', 'COUNT', 1)
if #waiting > 0 then
  claim_lease(delivery, 'holder', 'until', ARGV[1], ARGV[2], ARGV[3])
end
return redis.call('HGETALL', delivery)
