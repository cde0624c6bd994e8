-- Replaces a token if its revision is still the one that was seen, and schedules its refresh.
-- ARGV   seen; revision; summary; sealed; holder, whose lease ends; and optionally refresh_at, wake, event and error
-- Result the token as it now is, and "applied"

local revision, summary, sealed, holder, lease_until = token_fields(arg.key)

if not repeated() then
  if (redis.call('HGET', tokens, revision) or '') ~= arg.seen then
    return add_token({}, tokens, arg.key)
  end
  redis.call('HSET', tokens, revision, arg.revision, summary, arg.summary, sealed, arg.sealed)
  if redis.call('HGET', tokens, holder) == arg.holder then
    redis.call('HDEL', tokens, holder, lease_until)
  end
  emit(arg.event)
  note_error(arg.error)
  if arg.refresh_at then
    redis.call('ZADD', schedule, 'LT', arg.refresh_at, arg.key)
  end
  if arg.wake then
    request_check()
  end
end
return add_token(applied(), tokens, arg.key)
