-- Shared by the session scripts. This file ends the script unless the session exists and belongs to the caller.
-- KEYS       the session (a hash)
-- ARGV[1..2] the caller and the upstream that it must belong to
-- Result     the session's fields, or nothing if there is no such session

local session = KEYS[1]

local owner = redis.call('HMGET', session, 'caller', 'upstream')
if owner[1] ~= ARGV[1] or owner[2] ~= ARGV[2] then
  return {}
end

-- The field "link:ENDPOINT" holds the upstream session on that endpoint. Its text begins with its generation.
local function has_generation(endpoint, generation)
  return string.match(redis.call('HGET', session, 'link:' .. endpoint) or '', '^%w*') == generation
end

local function result()
  return redis.call('HGETALL', session)
end
