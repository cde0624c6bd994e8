-- Takes a session out of the queue.
-- Result nothing

remove(id)
return {}
