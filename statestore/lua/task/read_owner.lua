-- Reads a task's owner. If the reader is the owner, the record is kept for longer.
-- KEYS   the record (a string)
-- ARGV   the reader; the shortest lifetime that the reader's record is to have left
-- Result "owner", which is empty if there is no record

local owner = redis.call('GET', KEYS[1])
if owner == ARGV[1] and redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then
  unless_full('PEXPIRE', KEYS[1], ARGV[2])
end
return { 'owner', owner or '' }
