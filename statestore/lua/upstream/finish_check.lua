-- Stores what a check found, with its events, and ends its lease. Without the
-- lease it changes nothing.
-- ARGV holder; wakes; and the fields of a state.CheckResult that are set: next; record; side (the
--      check's session) and side_cookies; summary, greeting (the handshake) and list:KIND; event:1...; error; passed;
--      began; silent_since; hold_until; open_until; pause_until; admin, with the revision seen, its own, and admin_event

if repeated() then
  return applied()
end
if not holds_lease() then
  return {}
end

for name, value in pairs(arg) do
  if name == 'summary' or name == 'greeting' or string.sub(name, 1, 5) == 'list:' then
    redis.call('HSET', catalogue, name, value)
  end
end
local i = 1
while arg['event:' .. i] do
  emit(arg['event:' .. i])
  i = i + 1
end
note_error(arg.error)

store_check()
local refuted = is_refuted()
-- The admin state belongs to the name, so a change made under another URL has not ended this lease.
if arg.admin and not refuted and is_admin_revision(arg.seen) then
  set_admin()
  emit(arg.admin_event)
end

end_lease()
if refuted or number(checks, 'wakes') ~= tonumber(arg.wakes) then
  redis.call('ZADD', schedule, arg.now, arg.key)
elseif arg.next then
  redis.call('ZADD', schedule, arg.next, arg.key)
else
  redis.call('ZREM', schedule, arg.key)
end
return applied()
