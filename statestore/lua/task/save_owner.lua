-- Records a task's owner.
-- KEYS   the record (a string)
-- ARGV   the owner; the record's lifetime

redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return {}
