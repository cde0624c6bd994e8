-- Stores what a check found, with its events, and ends its lease. Without the
-- lease it changes nothing.
-- ARGV holder; wakes; and the fields of a state.CheckResult that are set: next; record; side (the
--      check's session) and side_cookies; summary, greeting (the handshake) and list:KIND; event:1...; error; passed;
--      silent_since; open_until; pause_until; admin, with the revision seen, its own, and admin_event

if repeated() then
  return applied()
end
if not holds_lease() then
  return {}
end

for _, field in ipairs({ 'record', 'side', 'side_cookies' }) do
  if arg[field] then
    redis.call('HSET', checks, field, arg[field])
  end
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

local refuted = arg.silent_since and number(circuit, 'last_success') > tonumber(arg.silent_since)
-- "confirmed" marks an outage that checks have seen too. Only then do passing checks clear the recent calls.
if arg.passed then
  redis.call('HDEL', circuit, 'doubted')
  if state() == 'closed' then
    redis.call('HDEL', circuit, 'confirmed')
  end
  if arg.admin or state() ~= 'closed' and redis.call('HEXISTS', circuit, 'passed') == 1 then
    close_circuit(redis.call('HEXISTS', circuit, 'confirmed') == 0)
  elseif state() ~= 'closed' then
    redis.call('HSET', circuit, 'passed', '1')
    if state() == 'open' then
      redis.call('HSET', circuit, 'retry_at', arg.now)
    end
  end
elseif arg.error then
  redis.call('HDEL', circuit, 'passed')
end
if arg.silent_since then
  redis.call('HSET', circuit, 'doubted', arg.now, 'confirmed', '1')
end
-- A half-open circuit whose trials prove nothing would let every call through in turn.
local unproven = state() == 'half_open' and now >= number(circuit, 'retry_at')
if arg.open_until and not refuted and (state() == 'closed' or unproven) then
  open_circuit(arg.open_until)
end
if arg.pause_until then
  pause(arg.pause_until)
end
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
