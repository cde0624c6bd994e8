-- Makes a call the trial, if the backoff or the last trial's permit has run out.
-- ARGV call; permit_until

local due = now >= number(circuit, 'retry_at') and now >= number(circuit, 'paused_until')
if due and state() ~= 'closed' and not holds_permit() then
  move_to('half_open', arg.permit_until)
  redis.call('HSET', circuit, 'trial', arg.call)
end
return result()
