-- Shared by the scripts for a queue of sessions: one caller's sessions, or all sessions.
-- KEYS    session ids scored by last use; the same scored by expiry
-- ARGV[1] a session id

local by_use, by_expiry, id = KEYS[1], KEYS[2], ARGV[1]

local function remove(member)
  redis.call('ZREM', by_use, member)
  redis.call('ZREM', by_expiry, member)
end

-- Keeps the queue for as long as its longest-lived session.
local function outlast_sessions(now)
  local last = redis.call('ZRANGE', by_expiry, -1, -1, 'WITHSCORES')[2]
  if not last then
    return
  end
  local lifetime = '0'
  if not string.find(last, 'inf', 1, true) then
    lifetime = string.format('%.0f', math.max(1, (tonumber(last) - tonumber(now)) / 1000))
  end
  keep_for(by_use, lifetime)
  keep_for(by_expiry, lifetime)
end
