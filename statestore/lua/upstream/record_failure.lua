-- Adds a failure to the streak of consecutive failures, and opens the circuit at the threshold or after a failed trial.
-- ARGV call; the generation it was admitted in; the instance's last_success;
--      threshold, or 0; retry_at, for if the circuit opens;
--      unless_since, or 0: this failure is not counted if the streak has one after that time;
--      others, how many more calls have failed together with this one

local threshold = tonumber(arg.threshold)

note_success(circuit, streak, arg.last_success)
if not is_current(arg.generation) or state() == 'open' or is_holding() then
  return result()
end
if now > number(circuit, 'last_failure') then
  redis.call('HSET', circuit, 'last_failure', arg.now)
end

local opens = state() == 'half_open'
local already_counted = tonumber(arg.unless_since) > 0 and redis.call('ZCOUNT', streak, '(' .. arg.unless_since, '+inf') > 0
if not opens and not already_counted and threshold > 0 and now > number(circuit, 'last_success') then
  redis.call('ZADD', streak, arg.now, arg.call)
  for i = 1, math.min(tonumber(arg.others), threshold) do
    redis.call('ZADD', streak, arg.now, arg.call .. i)
  end
  keep_for(streak, arg.lifetime)
  opens = redis.call('ZCARD', streak) >= threshold
end
if opens then
  open_circuit(arg.retry_at)
end
return result()
