-- Makes sessions due at another time, or removes them.
-- ARGV   the lifetime; then for each session its id, the upstream session that it must still have ("*" for any), and the time, or 0 to remove it
local postponed = false
for i = 2, #ARGV, 3 do
  local id, seen, at = unpack(ARGV, i, i + 2)
  if seen == '*' or (redis.call('HGET', upstream_sessions, id) or '') == seen then
    if at == '0' then
      remove(id)
    else
      redis.call('ZADD', due, 'XX', at, id)
      postponed = true
    end
  end
end
if postponed then
  keep_both_for(ARGV[1])
end
return {}
