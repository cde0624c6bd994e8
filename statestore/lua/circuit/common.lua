-- Shared by the circuit scripts.
-- KEYS    the circuit (a hash); its streak (failed calls, scored by their time)
-- ARGV[1] the lifetime of both
-- Result  the circuit's fields, and "failures"

local circuit, streak, lifetime = KEYS[1], KEYS[2], ARGV[1]

local function state()
  return redis.call('HGET', circuit, 'state') or 'closed'
end

local function is_current(generation)
  return tonumber(generation) == number(circuit, 'generation')
end

local function holds_permit(call)
  return redis.call('HGET', circuit, 'trial') == call
end

local function move_to(next_state, retry_at)
  redis.call('HSET', circuit, 'state', next_state, 'retry_at', retry_at)
  redis.call('HINCRBY', circuit, 'generation', 1)
  redis.call('HDEL', circuit, 'trial')
  redis.call('DEL', streak)
end

-- Successes are reported late, so one ends only the failures that came before it.
local function note_success(at)
  if tonumber(at) > number(circuit, 'last_success') and unless_full('HSET', circuit, 'last_success', at) then
    redis.call('ZREMRANGEBYSCORE', streak, '-inf', at)
  end
end

local function result()
  keep_for(circuit, lifetime)
  return with(redis.call('HGETALL', circuit), 'failures', tostring(redis.call('ZCARD', streak)))
end
