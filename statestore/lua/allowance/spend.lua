-- Takes one call from a caller's allowance, which refills at a constant rate (GCRA).
-- KEYS   the allowance, as the time when it is full again; a receipt for this run of the script
-- ARGV   now; the time that it takes to refill one call; the time to refill all calls
-- Result "wait", in microseconds, if no call is left

local allowance, receipt = KEYS[1], KEYS[2]
local now, refill_one, refill_all = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

if redis.call('EXISTS', receipt) == 1 then
  return {}
end
-- owed is how long the allowance would take to refill after this call. What is left over from a
-- stricter limit, or from a clock that is ahead, is cut to the most that this limit can cause.
local owed = math.min(math.max(tonumber(redis.call('GET', allowance) or '0') - now, 0), refill_all) + refill_one
-- Calls do not arrive in the order of their times. The margin keeps the last call of a burst from being refused for that.
if owed > refill_all + math.min(refill_one / 2, 1000000) then
  if redis.call('PTTL', allowance) > refill_all / 1000 + 1000 then
    redis.call('SET', allowance, string.format('%.0f', now + refill_all), 'PX', string.format('%.0f', math.ceil(refill_all / 1000)))
  end
  return { 'wait', string.format('%.0f', owed - refill_all) }
end
redis.call('SET', allowance, string.format('%.0f', now + owed), 'PX', string.format('%.0f', math.ceil(owed / 1000)))
redis.call('SET', receipt, '1', 'PX', 2000)
return {}
