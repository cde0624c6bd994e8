-- Frees a permit, so that the next call is a trial.
-- ARGV[2] the call that holds it

if holds_permit(ARGV[2]) then
  redis.call('HDEL', circuit, 'trial', 'retry_at')
end
return result()
