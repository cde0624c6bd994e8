-- Stores a sign-in that a person has yet to finish.
-- KEYS   the login (a hash)
-- ARGV   what is sealed; when it expires; its lifetime
-- Result nothing

redis.call('HSET', KEYS[1], 'sealed', ARGV[1], 'expires', ARGV[2])
keep_for(KEYS[1], ARGV[3])
return {}
