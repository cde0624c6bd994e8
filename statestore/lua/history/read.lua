-- Reads a range of a stream.
-- KEYS   the stream
-- ARGV   XRANGE or XREVRANGE; the two ends; the count
-- Result a record for each entry, with its "id"

local list = {}
for _, entry in ipairs(redis.call(ARGV[1], KEYS[1], ARGV[2], ARGV[3], 'COUNT', ARGV[4])) do
  extend(with(with(list, '', ''), 'id', entry[1]), entry[2])
end
return list
