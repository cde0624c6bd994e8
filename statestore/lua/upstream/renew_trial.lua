-- Moves the expiry of a trial's lease.
-- ARGV the call that holds it; lease_until

if holds_trial() then
  redis.call('HSET', circuit, 'retry_at', arg.lease_until)
end
return result()
