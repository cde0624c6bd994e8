-- Shared by the scripts about upstream sessions that have to be ended if their session expires.
-- KEYS   session ids, scored by when to check whether the session has expired; a hash of their upstream sessions
local due, upstream_sessions = KEYS[1], KEYS[2]

local function remove(id)
  redis.call('ZREM', due, id)
  redis.call('HDEL', upstream_sessions, id)
end

local function keep_both_for(lifetime)
  keep_for(due, lifetime)
  keep_for(upstream_sessions, lifetime)
end
