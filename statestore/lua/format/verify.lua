-- Reads the store's format, and sets it only if there is none.
-- KEYS   the format; the events
-- ARGV   the format that this build writes. An instance that has found a format before also
--        passes now, how many events to keep, and the event that says the store was emptied
-- Result "format", and "created" if the store had none

local format = redis.call('GET', KEYS[1])
if format then
  return { 'format', format }
end
redis.call('SET', KEYS[1], ARGV[1])
if ARGV[2] then
  add_event(KEYS[2], ARGV[3], ARGV[2], '', ARGV[4])
end
return { 'format', ARGV[1], 'created', '1' }
