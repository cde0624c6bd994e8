-- Counts a session at its size, and returns the least recently used sessions that have to end for the rest to fit.
-- They are counted until they have been ended, so none is forgotten if the reply is lost.
-- ARGV[2..] now; the size; the limit; the lifetime
-- Result    the ids to end, each with an empty value
local now, size, limit, lifetime = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local excess = redis.call('HINCRBY', sizes, ':total', size - number(sizes, id)) - limit
redis.call('HSET', sizes, id, size)
redis.call('ZADD', large, now, id)
keep_for(large, lifetime)
keep_for(sizes, lifetime)

local surplus, chosen = {}, 0
for _ = 1, 1000 do
  local oldest = excess > 0 and redis.call('ZRANGE', large, chosen, chosen, 'WITHSCORES') or {}
  if not oldest[1] or oldest[1] == id then
    break
  end
  local used = redis.call('ZSCORE', by_use, oldest[1])
  if not used then -- it has expired, or an earlier release has ended it
    excess = excess - remove(oldest[1])
  elseif tonumber(used) > tonumber(oldest[2]) then -- it has been used since, so its score is brought up to date
    redis.call('ZADD', large, used, oldest[1])
  else
    with(surplus, oldest[1], '')
    excess, chosen = excess - number(sizes, oldest[1]), chosen + 1
  end
end
return surplus
