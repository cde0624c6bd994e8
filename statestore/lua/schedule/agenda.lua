-- Records a scheduler's heartbeat, and returns the work that is due.
-- KEYS   the schedule (upstreams scored by when they are due); the heartbeat (a hash)
-- ARGV   now; when this scheduler will read again; the heartbeat's lifetime
-- Result each upstream that is due, with that time; ":next", when the next one is due; ":first" if there was no heartbeat

local schedule, heartbeat, now, back_by = KEYS[1], KEYS[2], ARGV[1], ARGV[2]

local list = redis.call('ZRANGEBYSCORE', schedule, '-inf', now, 'WITHSCORES', 'LIMIT', 0, 5000)
with(list, ':next', redis.call('ZRANGEBYSCORE', schedule, '(' .. now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2] or '0')
if redis.call('HSET', heartbeat, 'seen', now) == 1 then
  with(list, ':first', '1')
end
if tonumber(back_by) > number(heartbeat, 'back_by') then
  redis.call('HSET', heartbeat, 'back_by', back_by)
end
keep_for(heartbeat, ARGV[3])
return list
