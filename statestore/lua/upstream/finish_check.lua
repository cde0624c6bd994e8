-- Stores what a check found, with its events, and ends its lease. Without the
-- lease it changes nothing.
-- ARGV holder; wakes; and the fields of a state.CheckResult that are set: next; record; side (the
--      check's upstream session) and side_cookies; summary, greeting (the handshake) and list:KIND; event:1...; error; passed;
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
-- The admin state belongs to the upstream's name, and the lease to its name and URL. So an
-- operator's change under another URL has not ended this lease, and the revision has to be checked.
if arg.admin and not refuted and is_admin_revision(arg.seen) then
  set_admin()
  emit(arg.admin_event)
end

end_lease()
local requested_meanwhile = number(checks, 'wakes') ~= tonumber(arg.wakes)
if refuted or requested_meanwhile then
  redis.call('ZADD', schedule, arg.now, arg.key)
elseif arg.next then
  redis.call('ZADD', schedule, arg.next, arg.key)
else
  redis.call('ZREM', schedule, arg.key)
end
return applied()
