-- Makes an operator's change if the admin state is still the one they saw, and
-- has the pass look at the upstream.
-- ARGV seen, the revision that they saw; event; and optionally admin with its revision, and reset

if repeated() then
  return applied()
end
if not is_admin_revision(arg.seen) then
  return {}
end
emit(arg.event)
if arg.admin then
  set_admin()
end
if arg.reset then
  close_circuit()
  redis.call('HDEL', circuit, 'paused_until')
  redis.call('HDEL', checks, 'record', 'calls', 'calls_failed', 'error', 'error_at')
end
end_lease()
redis.call('ZADD', schedule, arg.now, arg.key)
return applied()
