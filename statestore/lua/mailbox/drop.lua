-- Removes a mailbox.
-- KEYS   the mailbox
-- Result nothing

redis.call('DEL', KEYS[1])
return {}
