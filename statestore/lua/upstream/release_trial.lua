-- Ends a trial's lease, so that the next call is a trial.
-- ARGV the call that holds it

if holds_trial() then
  redis.call('HDEL', circuit, 'trial', 'retry_at')
end
return result()
