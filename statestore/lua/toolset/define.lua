-- Adds, replaces or removes a tool set, and records that as an event.
-- KEYS   the tool sets (a hash); the events; a receipt
-- ARGV   the name; the definition, or "" to remove it; the new revision; now; the event; how many events to keep;
--        how many sets there may be
-- Result "outcome": "added", "replaced", "removed", "unchanged", or "full"

local sets, events, receipt = unpack(KEYS)
local name, definition, revision, now, event, max_events, max_sets = unpack(ARGV)

local outcome = redis.call('GET', receipt)
if outcome then
  return { 'outcome', outcome }
end
local stored = redis.call('HGET', sets, name) or ''
if stored == definition then
  return { 'outcome', 'unchanged' }
elseif definition == '' then
  outcome = 'removed'
  redis.call('HDEL', sets, name)
elseif stored == '' and redis.call('HLEN', sets) > tonumber(max_sets) then -- one field is the revision
  return { 'outcome', 'full' }
else
  outcome = stored == '' and 'added' or 'replaced'
  redis.call('HSET', sets, name, definition)
end
redis.call('HSET', sets, ':revision', revision)
add_event(events, max_events, now, '', event)
redis.call('SET', receipt, outcome, 'PX', 5000)
return { 'outcome', outcome }
