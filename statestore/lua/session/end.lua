-- Removes a session.

redis.call('DEL', session)
return {}
