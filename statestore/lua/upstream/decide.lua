-- Applies an operator's change if the admin state has not changed since they read it, and
-- makes the upstream due for a check.
-- ARGV seen, the revision that they saw; event; and optionally admin with its revision,
--      approved with approved_tools, and reset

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
if arg.approved then
  redis.call('HSET', admin, arg.key .. ':approved', arg.approved, arg.key .. ':approved_tools', arg.approved_tools)
end
if arg.reset then
  close_circuit()
  redis.call('HDEL', circuit, 'paused_until')
  redis.call('HDEL', checks, 'record', 'calls', 'calls_failed', 'error', 'error_at', 'crowded_at', 'session_resets', 'losing_sessions_at')
  for _, field in ipairs(redis.call('HKEYS', checks)) do
    if is_backoff(field) then
      redis.call('HDEL', checks, field)
    end
  end
end
end_lease()
redis.call('ZADD', schedule, arg.now, arg.key)
return applied()
