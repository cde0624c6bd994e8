-- Puts upstreams on the schedule, or brings them forward, or takes them off it.
-- KEYS   the schedule
-- ARGV   upstreams, each with a time, or with 0 to take it off

for key, at in pairs(named(ARGV)) do
  if at == '0' then
    redis.call('ZREM', KEYS[1], key)
  else
    redis.call('ZADD', KEYS[1], 'LT', at, key)
  end
end
return {}
