-- Gives a scheduler's sign of life, and returns the work that is due.
-- KEYS   the schedule (upstreams scored by when they are due); the pulse (a hash)
-- ARGV   now; when this scheduler will be back; the pulse's lifetime
-- Result each upstream that is due, with that time; ":next"; ":first" if there was no pulse

local schedule, pulse, now, back_by = KEYS[1], KEYS[2], ARGV[1], ARGV[2]

local list = redis.call('ZRANGEBYSCORE', schedule, '-inf', now, 'WITHSCORES', 'LIMIT', 0, 5000)
with(list, ':next', redis.call('ZRANGEBYSCORE', schedule, '(' .. now, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2] or '0')
if redis.call('HSET', pulse, 'seen', now) == 1 then
  with(list, ':first', '1')
end
if tonumber(back_by) > number(pulse, 'back_by') then
  redis.call('HSET', pulse, 'back_by', back_by)
end
keep_for(pulse, ARGV[3])
return list
