-- Counts calls, and records the latest success. Every instance runs this all the time,
-- so the schedule and the lifetimes are updated only by the first count of each minute.
-- KEYS   the upstream's circuit, streak, checks and catalogue; the schedule; a receipt for this run of the script
-- ARGV   its key; now; the lifetime; calls; failed calls; the minute; the latest success, or 0
local circuit, streak, checks, catalogue, schedule, receipt = unpack(KEYS)
local key, now, lifetime, calls, failed, minute, success = unpack(ARGV)
if not redis.call('SET', receipt, '1', 'NX', 'PX', 5000) then
  return {}
end
local first_of_minute = count_calls(checks, calls, failed, minute)
local first_success = note_success(circuit, streak, success)
if first_of_minute or first_success then
  redis.call('ZADD', schedule, 'NX', now, key)
  for _, hash in ipairs({ circuit, checks, catalogue }) do
    keep_for(hash, lifetime)
  end
end
return {}
