-- Makes a call the trial, the one call that tests an open circuit, if the backoff or the last trial's lease has expired.
-- ARGV call; lease_until

local due = now >= number(circuit, 'retry_at') and now >= number(circuit, 'paused_until')
if due and state() ~= 'closed' and not holds_trial() then
  move_to('half_open', arg.lease_until)
  redis.call('HSET', circuit, 'trial', arg.call)
end
return result()
