-- Replaces one of a caller's records, if its text is still what the instance has read.
-- KEYS   the records, and their leases (hashes)
-- ARGV   the record's name; the text that it must have, or "" for none; its new text, or "" to remove it;
--        the holder whose lease ends; the lifetime of the records
-- Result "text", the record as it now is

local records, leases = unpack(KEYS)
local name, seen, text, holder, lifetime = unpack(ARGV)

local stored = redis.call('HGET', records, name) or ''
if stored ~= seen then
  return { 'text', stored }
end
if text == '' then
  redis.call('HDEL', records, name)
else
  redis.call('HSET', records, name, text)
  keep_for(records, lifetime)
end
if redis.call('HGET', leases, name .. ':holder') == holder then
  redis.call('HDEL', leases, name .. ':holder', name .. ':until')
end
return { 'text', text }
