-- Shared by the session scripts.
-- KEYS       the session (a hash)
-- ARGV[1..2] the caller and the upstream that it must belong to
-- Result     the session's fields, or nothing if there is no such session

local session = KEYS[1]

local function exists()
  local owner = redis.call('HMGET', session, 'caller', 'upstream')
  return owner[1] == ARGV[1] and owner[2] == ARGV[2]
end

-- The field "link:ENDPOINT" holds the upstream session on that endpoint, which begins with its generation.
local function has_generation(endpoint, generation)
  return string.match(redis.call('HGET', session, 'link:' .. endpoint) or '', '^%w*') == generation
end

-- Sets the names and values in ARGV from the given index on. An empty value removes its field.
local function set_fields(first)
  for i = first, #ARGV, 2 do
    if ARGV[i + 1] == '' then
      redis.call('HDEL', session, ARGV[i])
    else
      redis.call('HSET', session, ARGV[i], ARGV[i + 1])
    end
  end
end

local function result()
  return redis.call('HGETALL', session)
end
