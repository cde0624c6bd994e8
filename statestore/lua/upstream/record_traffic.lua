-- Counts calls, in total and for their minute, and puts an idle upstream back on the schedule.
-- ARGV calls; failed; minute; last_success; and optionally an error, wake, relist, one_session, crowded,
--      losing_sessions, session_reset, and client_session with its cookies and replica

if repeated() then
  return applied()
end
count_calls(checks, arg.calls, arg.failed, arg.minute)
note_success(circuit, streak, arg.last_success)
note_error(arg.error)
redis.call('ZADD', schedule, 'NX', arg.now, arg.key)
if arg.relist then
  redis.call('HSET', checks, 'relist_at', arg.now)
end
if arg.client_session then
  redis.call('HSET', checks, 'client_session', arg.client_session, 'client_session_cookies', arg.client_session_cookies,
    'client_session_replica', arg.client_session_replica)
end
if arg.one_session then
  redis.call('HSET', checks, 'one_session', '1')
end
if arg.crowded then
  redis.call('HSET', checks, 'crowded_at', arg.now)
end
if arg.losing_sessions then
  redis.call('HSET', checks, 'losing_sessions_at', arg.now)
end
if arg.session_reset then
  redis.call('HINCRBY', checks, 'session_resets', 1)
end
if arg.wake then
  request_check()
end
return applied()
