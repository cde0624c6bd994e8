-- Reads a window of the history of calls.
-- KEYS   the calls (a stream); their totals (a hash)
-- ARGV   the highest number; how many numbers; the most numbers in a chunk; texts that a chunk has to contain
-- Result a record with "newest", "dropped" and "oldest", the time of the window's first chunk; then one for each chunk

local totals = redis.call('HMGET', KEYS[2], 'last', 'dropped')
local newest = totals[1] or '0'
local high = math.min(tonumber(ARGV[1]), tonumber(newest))
local low = math.max(high - tonumber(ARGV[2]), 0)
local entries = redis.call('XRANGE', KEYS[1], whole(low + 1), whole(high + tonumber(ARGV[3])))

local list = { '', '', 'newest', newest, 'dropped', totals[2] or '0', 'oldest', entries[1] and named(entries[1][2]).at or '0' }
for _, entry in ipairs(entries) do
  local chunk, wanted = named(entry[2]), true
  for i = 4, #ARGV do
    wanted = wanted and string.find(chunk.text, ARGV[i], 1, true)
  end
  if wanted then
    extend(list, { '', '', 'last', string.match(entry[1], '^%d+'), 'slots', chunk.slots, 'text', chunk.text })
  end
end
return list
