-- Adds a session, and returns the least recently used sessions that are now beyond the limit.
-- They stay in the queue until they have been ended, so none is forgotten if the reply is lost.
-- ARGV[2..] now; the session's expiry, or +inf; the limit, or 0
-- Result    the ids to end, each with an empty value

local now, expiry, limit = ARGV[2], ARGV[3], tonumber(ARGV[4])

redis.call('ZADD', by_use, now, id)
redis.call('ZADD', by_expiry, expiry, id)
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', by_expiry, '-inf', now, 'LIMIT', 0, 100)) do
  remove(expired)
end
outlast_sessions(now)

local surplus = {}
local over = math.min(redis.call('ZCARD', by_use) - limit, 100)
if limit > 0 and over > 0 then
  for _, oldest in ipairs(redis.call('ZRANGE', by_use, 0, over - 1)) do
    with(surplus, oldest, '')
  end
end
return surplus
