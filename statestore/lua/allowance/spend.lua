-- Takes one call from a caller's allowance, which refills at a constant rate (GCRA).
-- KEYS   the allowance, as the time when it is full again; a receipt for this run of the script
-- ARGV   now; the time that it takes to refill one call; the time to refill all calls
-- Result "wait", in microseconds, if no call is left

local allowance, receipt = KEYS[1], KEYS[2]
local now, step, span = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

if redis.call('EXISTS', receipt) == 1 then
  return {}
end
-- A debt from a stricter limit, or from a clock that is ahead, is cut to what this limit can cause.
local owed = math.min(math.max(tonumber(redis.call('GET', allowance) or '0') - now, 0), span) + step
-- Calls do not arrive in the order of their times, and that must not refuse the last call of a burst.
if owed > span + math.min(step / 2, 1000000) then
  if redis.call('PTTL', allowance) > span / 1000 + 1000 then
    redis.call('SET', allowance, string.format('%.0f', now + span), 'PX', string.format('%.0f', math.ceil(span / 1000)))
  end
  return { 'wait', string.format('%.0f', owed - span) }
end
redis.call('SET', allowance, string.format('%.0f', now + owed), 'PX', string.format('%.0f', math.ceil(owed / 1000)))
redis.call('SET', receipt, '1', 'PX', 2000)
return {}
