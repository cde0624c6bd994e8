-- Stores how a login has ended, and drops its secrets.
-- KEYS   the login
-- ARGV   its status; a message

if redis.call('HDEL', KEYS[1], 'sealed') == 1 then
  redis.call('HSET', KEYS[1], 'status', ARGV[1], 'message', ARGV[2])
end
return {}
