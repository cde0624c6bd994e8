-- Makes a call the trial, if the backoff or the last trial's permit has run out.
-- ARGV[2..] the call; now; the expiry of the permit

local call, now, expiry = ARGV[2], tonumber(ARGV[3]), ARGV[4]

local due = now >= number(circuit, 'retry_at') and now >= number(circuit, 'paused_until')
if due and state() ~= 'closed' and not holds_permit(call) then
  move_to('half_open', expiry)
  redis.call('HSET', circuit, 'trial', call)
end
return result()
