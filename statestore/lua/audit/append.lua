-- Adds an entry to the audit trail.
-- KEYS   the trail (a stream); a receipt for this entry
-- ARGV   how many entries to keep; the entry

if redis.call('SET', KEYS[2], '1', 'NX', 'PX', 30000) then
  redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', 'body', ARGV[2])
end
return {}
