-- Extends the streak, and opens the circuit at the threshold or after a failed trial.
-- ARGV[2..] the call; the generation it was admitted in; its time; the instance's
--           latest success; the threshold, or 0; the deadline if the circuit opens

local call, generation, at, last_success = ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local threshold, retry_at = tonumber(ARGV[6]), ARGV[7]

note_success(last_success)
if not is_current(generation) or state() == 'open' then
  return result()
end
if tonumber(at) > number(circuit, 'last_failure') then
  redis.call('HSET', circuit, 'last_failure', at)
end

local opens = state() == 'half_open'
if not opens and threshold > 0 and tonumber(at) > number(circuit, 'last_success') then
  redis.call('ZADD', streak, at, call)
  keep_for(streak, lifetime)
  opens = redis.call('ZCARD', streak) >= threshold
end
if opens then
  move_to('open', retry_at)
  redis.call('HINCRBY', circuit, 'openings', 1)
end
return result()
